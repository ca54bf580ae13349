package guestclient

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Greet introduces this server to a new guest. Until that guest gets a lease or a job, it exits when the server does.
func (c *Client) Greet(ctx context.Context, greeting guestapi.Attach, files []*os.File) error {
	conn, err := c.open(guestapi.Request{Attach: &greeting, Files: files})
	if err != nil {
		return err
	}
	// Now, so that the guest accepts it before the first call needs it.
	if raw, err := Connect(c.folder); err == nil {
		c.reuse(guestapi.ServerSide(raw))
	}
	reply, err := await(ctx, conn, CallTimeout)
	if err == nil && reply.Version != c.version {
		err = fmt.Errorf("the guest speaks version %d of the protocol, not %d", reply.Version, c.version)
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		c.markGone()
		return err
	}
	go c.awaitExit(conn)
	return nil
}

// Reattach introduces this server to the guest of an earlier one. It returns when the guest has answered or
// exited, or else when ctx ends: a silent guest counts as alive. See [Client.Recover] for the budget.
func (c *Client) Reattach(ctx context.Context, budget *RecoveryBudget) {
	settled := make(chan struct{})
	c.recovery.budget = budget
	c.recovery.done = settled
	go func() {
		conn := c.connect(context.Background())
		if conn == nil {
			c.markGone()
			close(settled)
			return
		}
		if Supports(c.version) && ping(conn) {
			close(settled)
		} else {
			defer close(settled)
		}
		c.awaitExit(conn)
	}()
	select {
	case <-settled:
	case <-ctx.Done():
	}
}

// awaitExit holds the connection of the greeting, whose end tells each side that the other is gone.
func (c *Client) awaitExit(conn *guestapi.Conn) {
	_, _ = conn.Read(make([]byte, 1))
	conn.Close()
	c.markGone()
}

func (c *Client) markGone() {
	close(c.gone)
	c.closeIdle()
}

// connect returns nil only if the guest has exited or ctx has ended. Other failures, such as a full backlog, can pass.
func (c *Client) connect(ctx context.Context) *guestapi.Conn {
	for ctx.Err() == nil && c.Alive() {
		raw, err := Connect(c.folder)
		if err == nil {
			return guestapi.ServerSide(raw)
		}
		if errors.Is(err, ErrGone) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// ping reports whether the guest answers before it exits.
func ping(conn *guestapi.Conn) bool {
	return conn.Send(guestapi.Request{Attach: &guestapi.Attach{}}) == nil && conn.Receive(&guestapi.Reply{}) == nil
}
