package guestclient

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// maxTunnels bounds the connections into one sandbox.
const maxTunnels = 512

// A Tunnel is a connection to a port of a sandbox.
type Tunnel interface {
	net.Conn
	CloseWrite() error
}

// Dial connects to a port of the sandbox's loopback. The guest carries the bytes,
// so it needs neither a network nor any right in the sandbox's namespaces.
func (c *Client) Dial(ctx context.Context, port uint16) (Tunnel, error) {
	return c.openTunnel(ctx, guestapi.Request{Dial: port})
}

func (c *Client) openTunnel(ctx context.Context, request guestapi.Request) (_ Tunnel, err error) {
	release := sync.OnceFunc(func() { c.tunnels.Add(-1) })
	defer func() {
		if err != nil {
			release()
		}
	}()
	if c.tunnels.Add(1) > maxTunnels {
		refusal := api.Errorf(api.QuotaExceeded,
			"the sandbox's ports have the %d connections that they may have at once; close some", maxTunnels)
		refusal.RetryAfter = 1
		return nil, refusal
	}
	conn, err := c.open(request)
	if err != nil {
		return nil, err
	}
	_, err = await(ctx, conn, CallTimeout)
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return tunnel{conn.Socket, conn.Stream(), release}, nil
}

type tunnel struct {
	net.Conn
	stream  duplex.Conn
	release func()
}

func (t tunnel) Read(p []byte) (int, error) { return t.stream.Read(p) }
func (t tunnel) CloseWrite() error          { return t.stream.CloseWrite() }

func (t tunnel) Close() error {
	t.release()
	return t.Conn.Close()
}
