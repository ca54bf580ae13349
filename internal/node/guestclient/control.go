package guestclient

import (
	"context"
	"io"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// WarmUp has a spare get ready for its first command, and returns when it is.
func (c *Client) WarmUp(ctx context.Context, warmUp guestapi.WarmUp) error {
	return c.do(ctx, guestapi.Request{WarmUp: &warmUp})
}

// AddDefaults adds variables beneath all of the sandbox's own.
func (c *Client) AddDefaults(ctx context.Context, variables map[string]string) error {
	return c.do(ctx, guestapi.Request{Defaults: variables})
}

// Trust has later commands trust the relay's authority.
func (c *Client) Trust(ctx context.Context, trust guestapi.Trust) error {
	if c.version < 5 {
		return c.AddDefaults(ctx, guestapi.TrustDefaults(guestapi.BundlePath))
	}
	return c.do(ctx, guestapi.Request{Trust: &trust})
}

// SetWorkDir has commands and relative paths start in a folder, in place of /work.
func (c *Client) SetWorkDir(ctx context.Context, folder string) error {
	return c.do(ctx, guestapi.Request{WorkDir: folder})
}

// ForbidSetID gives all later commands a seccomp filter that keeps them from making set-id files.
func (c *Client) ForbidSetID(ctx context.Context, filter []byte) error {
	return c.do(ctx, guestapi.Request{NoSetID: filter})
}

// Which returns those of the programs that are on the sandbox's PATH.
func (c *Client) Which(ctx context.Context, programs []string) ([]string, error) {
	reply, err := c.call(ctx, guestapi.Request{Which: programs})
	return reply.Names, err
}

// Memory returns the figures of a guest that keeps the limit on memory itself, or nil if it has none at once.
func (c *Client) Memory() *guestapi.MemoryUse {
	if c.version < 2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	reply, _ := c.call(ctx, guestapi.Request{Memory: true})
	return reply.Memory
}

// Halt kills every process for having passed a limit. The sandbox lives on.
func (c *Client) Halt(ctx context.Context, limit api.Limit) error {
	return c.do(ctx, guestapi.Request{Halt: limit})
}

// KillAll kills every process, and counts the commands among them.
func (c *Client) KillAll(ctx context.Context) (int, error) {
	reply, err := c.call(ctx, guestapi.Request{KillAll: true})
	return reply.Count, err
}

// Hold orders every process to stop, until the result is closed or this server dies.
func (c *Client) Hold(ctx context.Context) (io.Closer, error) {
	conn, err := c.open(guestapi.Request{Hold: true})
	if err != nil {
		return nil, err
	}
	if _, err := await(ctx, conn, CallTimeout); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Shutdown ends every process. It gives the guest a moment to complete their logs,
// and as long as it takes to undo a change to files that is half done.
func (c *Client) Shutdown() error {
	conn, err := c.open(guestapi.Request{Shutdown: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := await(context.Background(), conn, 3*time.Second)
	if reply.Undoing {
		_, err = await(context.Background(), conn, bulkTimeout)
	}
	return err
}

// CloseIfUnused makes a guest that has run no command refuse all, and print [guestapi.Unused].
// It waits for a slow guest until ctx ends.
func (c *Client) CloseIfUnused(ctx context.Context) {
	conn := c.connect(ctx)
	if conn == nil {
		return
	}
	defer conn.Close()
	if Supports(c.version) && conn.Send(guestapi.Request{CloseIfUnused: true}) == nil {
		_, _ = await(ctx, conn, noTimeout) // a guest that has just exited has printed it too
	}
}

// Activity returns what goes on in the sandbox, apart from its ports. It is the zero value if the guest cannot say.
// One that is too slow to say counts as working and listening, since that ends nothing.
func (c *Client) Activity() guestapi.Activity { return c.activity(false) }

// Listens reports whether a program in the sandbox has a TCP port open.
func (c *Client) Listens() bool { return c.activity(true).Listens }

func (c *Client) activity(withPorts bool) guestapi.Activity {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	reply, _ := c.call(ctx, guestapi.Request{Activity: true, WithPorts: withPorts})
	if reply.Activity == nil && ctx.Err() != nil {
		return guestapi.Activity{WorkedAt: time.Now(), Listens: true}
	} else if reply.Activity == nil {
		return guestapi.Activity{}
	}
	told := *reply.Activity
	if now := time.Now(); told.WorkedAt.After(now) {
		told.WorkedAt = now
	}
	told.Leftovers = told.Leftovers[:min(len(told.Leftovers), guestapi.MaxLeftovers)]
	return told
}
