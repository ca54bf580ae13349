package guestclient

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// KeepSockets has the guest hold sockets open under a name, so that they outlast this server.
func (c *Client) KeepSockets(ctx context.Context, name string, sockets []*os.File) error {
	return c.do(ctx, guestapi.Request{Keep: name, Files: sockets})
}

// FetchSockets returns the count sockets that the guest holds under a name. The caller closes them.
func (c *Client) FetchSockets(ctx context.Context, name string, count int) ([]*os.File, error) {
	reply, err := c.callForFiles(ctx, guestapi.Request{Fetch: name}, count)
	return reply.Files, err
}

// ListenAs has the guest make a Unix socket that belongs to a user, and hold it under its path. The caller closes it.
func (c *Client) ListenAs(ctx context.Context, user string) (path string, socket *os.File, err error) {
	reply, err := c.callForFiles(ctx, guestapi.Request{Listen: user}, 1)
	if err != nil {
		return "", nil, err
	}
	if len(reply.Names) != 1 {
		guestapi.CloseAll(reply.Files)
		return "", nil, errors.New("the guest did not name its socket")
	}
	return reply.Names[0], reply.Files[0], nil
}

// Unlisten undoes [Client.ListenAs].
func (c *Client) Unlisten(ctx context.Context, path string) error {
	return c.do(ctx, guestapi.Request{Unlisten: path})
}

func (c *Client) callForFiles(ctx context.Context, request guestapi.Request, count int) (guestapi.Reply, error) {
	conn, err := c.open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer conn.Close()
	reply, err := await(ctx, conn, CallTimeout)
	reply.Files = conn.TakeFiles()
	if err == nil && len(reply.Files) != count {
		err = fmt.Errorf("the guest passed %d descriptors, not %d", len(reply.Files), count)
	}
	if err != nil {
		guestapi.CloseAll(reply.Files)
		return guestapi.Reply{}, err
	}
	return reply, nil
}
