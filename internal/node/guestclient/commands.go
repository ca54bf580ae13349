package guestclient

import (
	"context"
	"os"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A Command is a call on which the guest reports about one command.
type Command struct {
	// PID is the command's number within the sandbox, or 0 if the guest has not told it.
	PID int

	client *Client
	conn   *guestapi.Conn
}

// Prepare has the guest get ready for a command, and does not wait. Call [Command.Run] or [Command.Cancel] next.
func (c *Client) Prepare(start guestapi.Start) (*Command, error) {
	if start.Session != nil && c.version < 3 {
		return nil, api.Errorf(api.Unsupported,
			"this sandbox was started by an older version of Sublet, which has no SSH; create a new one")
	}
	if start.Interpreter != "" && c.version < 4 {
		return nil, api.Errorf(api.Unsupported,
			"this sandbox was started by an older version of Sublet, which has no code cells; create a new one")
	}
	conn, err := c.open(guestapi.Request{Start: &start})
	if err != nil {
		return nil, err
	}
	return &Command{client: c, conn: conn}, nil
}

// Cancel gives up a command that has not run.
func (c *Command) Cancel() { c.conn.Close() }

// Run passes the guest the command's log, and a cell's results file, on which it runs the command.
// An error proves that nothing ran. A guest that falls silent is no error, since only its log can tell.
func (c *Command) Run(files ...*os.File) error {
	sendErr := c.conn.Send(true, files...)
	reply, _ := await(context.Background(), c.conn, CallTimeout)
	c.PID = reply.PID
	switch {
	case reply.Error != nil && reply.Error.Message == guestapi.ErrNoInterpreter.Message:
		c.Cancel()
		return guestapi.ErrNoInterpreter
	case reply.Error != nil:
		c.Cancel()
		return reply.Error
	case sendErr != nil:
		c.Cancel()
		return explain(sendErr)
	}
	return nil
}

// Watch has the guest report on a command that an earlier server started. It waits for as long as the guest is silent.
func (c *Client) Watch(id string) (*Command, error) {
	conn, err := c.open(guestapi.Request{Watch: id})
	if err != nil {
		return nil, err
	}
	reply, err := await(context.Background(), conn, noTimeout)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Command{PID: reply.PID, client: c, conn: conn}, nil
}

// Wait returns how the command has ended. Meanwhile it calls grew whenever the command's log has grown.
func (c *Command) Wait(grew func()) (outlog.Ending, error) {
	for {
		reply, err := await(context.Background(), c.conn, noTimeout)
		if err != nil {
			c.conn.Close()
			return outlog.Ending{}, err
		}
		if reply.Ending != nil {
			c.client.reuse(c.conn)
			return *reply.Ending, nil
		}
		grew()
	}
}

// Kill signals a command's tree. Without a signal, it ends the tree and returns when that is gone.
func (c *Client) Kill(ctx context.Context, kill guestapi.Kill) error {
	return c.do(ctx, guestapi.Request{Kill: &kill})
}

// WriteStdin writes to a command, and returns how many bytes it has taken.
func (c *Client) WriteStdin(ctx context.Context, in guestapi.Stdin) (int, error) {
	reply, err := c.call(ctx, guestapi.Request{Stdin: &in})
	return min(max(reply.Count, 0), len(in.Data)), err
}

// Resize changes the size of a command's terminal.
func (c *Client) Resize(ctx context.Context, resize guestapi.Resize) error {
	return c.do(ctx, guestapi.Request{Resize: &resize})
}

// A Pacer holds a command back, so that its log does not drop what a reader has yet to read. Close it afterwards.
type Pacer struct{ conn *guestapi.Conn }

// Pace starts to hold a command back.
func (c *Client) Pace(id string) (*Pacer, error) {
	conn, err := c.open(guestapi.Request{Pace: id})
	if err != nil {
		return nil, err
	}
	return &Pacer{conn}, nil
}

// Reached tells the guest how far the reader has come.
func (p *Pacer) Reached(cursor int64) error {
	const timeout = 15 * time.Second
	_ = p.conn.SetWriteDeadline(time.Now().Add(timeout)) // if it is closed, the send says so
	return p.conn.Send(cursor)
}

// Close lets the command run freely again.
func (p *Pacer) Close() error { return p.conn.Close() }
