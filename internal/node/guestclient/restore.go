package guestclient

import (
	"context"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Suspend is [Client.Hold] for a sandbox whose memory is to be saved. It also returns the commands whose logs the guest
// has open, and will not write meanwhile. Check that they are the sandbox's own.
func (c *Client) Suspend(ctx context.Context) (logs []string, _ io.Closer, err error) {
	conn, err := c.open(guestapi.Request{Suspend: true})
	if err != nil {
		return nil, nil, err
	}
	reply, err := await(ctx, conn, CallTimeout)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return reply.Names, conn, nil
}

// Rebind gives a restored guest the files of a command that it had open, and the command's id from now on.
func (c *Client) Rebind(ctx context.Context, id, newID string, files []*os.File) error {
	return c.do(ctx, guestapi.Request{Rebind: &guestapi.Rebind{ID: id, NewID: newID}, Files: files})
}

// Resume lets a restored guest write its logs, and keep to its lease.
func (c *Client) Resume(ctx context.Context, resume guestapi.Resume) error {
	return c.do(ctx, guestapi.Request{Resume: &resume})
}
