package guestclient

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Suspended is what a guest says of a sandbox whose memory is about to be saved. It stays so until that is closed.
type Suspended struct {
	io.Closer
	// Logs are the commands whose logs the guest has open. Check that they are the sandbox's own.
	Logs []string
	// Secrets name those whose values processes have been given.
	Secrets     []string
	MemoryBytes int64
}

// Suspend is [Client.Hold], and the guest writes to no log meanwhile.
func (c *Client) Suspend(ctx context.Context) (Suspended, error) {
	conn, err := c.open(guestapi.Request{Suspend: true})
	if err != nil {
		return Suspended{}, err
	}
	reply, err := await(ctx, conn, CallTimeout)
	if err != nil {
		conn.Close()
		return Suspended{}, err
	}
	const most = 1 << 50 // so that no sum overflows
	used := min(max(cmp.Or(reply.Memory, &guestapi.MemoryUse{}).Bytes, 0), most)
	return Suspended{Closer: conn, Logs: reply.Names, Secrets: reply.Secrets, MemoryBytes: used}, nil
}

// Rebind gives a restored guest the files of a command that it had open, and the command's id from now on.
func (c *Client) Rebind(ctx context.Context, id, newID string, files []*os.File) error {
	return c.do(ctx, guestapi.Request{Rebind: &guestapi.Rebind{ID: id, NewID: newID}, Files: files})
}

// Resume lets a restored guest write its logs, and keep to its lease.
func (c *Client) Resume(ctx context.Context, resume guestapi.Resume) error {
	return c.do(ctx, guestapi.Request{Resume: &resume})
}
