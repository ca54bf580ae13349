package guestclient

import (
	"context"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Pipes returns a connection that writes to the stdin of a session's command, and reads a transfer's stdout.
func (c *Client) Pipes(ctx context.Context, id string) (Tunnel, error) {
	return c.openTunnel(ctx, guestapi.Request{Pipes: id})
}

// Tether is [Client.Pace] for a session's command. Closing the pacer hangs the command up.
func (c *Client) Tether(id string) (*Pacer, error) {
	conn, err := c.open(guestapi.Request{Tether: id})
	if err != nil {
		return nil, err
	}
	return &Pacer{conn}, nil
}
