// Package guestclient is the server's client of one sandbox's guest. No other package builds a request of the protocol.
//
// Call [New], and then [Client.Greet] for a guest that has just started, or [Client.Reattach] for an earlier server's.
// The guest runs beside untrusted code, so every reply is bounded and checked.
package guestclient

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// CallTimeout is how long a guest may stay silent when it owes an answer.
	CallTimeout = 30 * time.Second
	// bulkTimeout is for work on a whole tree, of which the guest says nothing until it is through.
	bulkTimeout = 10 * time.Minute
	noTimeout   = 0
)

// The errors of a call that the guest did not answer.
var (
	ErrGone    = api.Errorf(api.SandboxEnded, "the sandbox has ended; create a new one")
	ErrStalled = api.Errorf(api.Unavailable,
		"the sandbox does not answer, and may be overloaded; try again, or terminate it")
)

// A Client makes calls on one guest. It is safe for concurrent use.
type Client struct {
	folder  string
	version int
	gone    chan struct{}
	idle    atomic.Pointer[guestapi.Conn] // left by the last call, so that the next need not connect
	tunnels atomic.Int32

	// leaseMu is held while the lease is sent, so that an older one cannot overtake a newer.
	leaseMu sync.Mutex
	lease   guestapi.Lease
	// readsDeadlineFile says that the guest has taken the last lease, and the deadline file with it.
	readsDeadlineFile atomic.Bool

	recovery recovery
}

// New returns the client of the guest that listens in a sandbox's folder, and speaks the given version of the protocol.
func New(folder string, version int) *Client {
	return &Client{folder: folder, version: version, gone: make(chan struct{})}
}

// Exited returns the client of a guest of which nothing is left.
func Exited() *Client {
	c := New("", guestapi.Version)
	close(c.gone)
	return c
}

// Version is that of the protocol which the guest speaks.
func (c *Client) Version() int { return c.version }

// Supports reports whether this server can talk to a guest of the given version. With any other, calls stall.
func Supports(version int) bool {
	return version >= guestapi.OldestVersion && version <= guestapi.Version
}

// Gone returns a channel that is closed when the guest has exited.
func (c *Client) Gone() <-chan struct{} { return c.gone }

// Alive reports whether the guest still runs.
func (c *Client) Alive() bool {
	select {
	case <-c.gone:
		return false
	default:
		return true
	}
}

// call sends a request and returns the guest's one reply.
func (c *Client) call(ctx context.Context, request guestapi.Request) (guestapi.Reply, error) {
	conn, err := c.open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	reply, err := await(ctx, conn, CallTimeout)
	if err == nil && ctx.Err() == nil {
		c.reuse(conn)
	} else {
		conn.Close()
	}
	return reply, err
}

// do is [Client.call] for a request whose reply is empty.
func (c *Client) do(ctx context.Context, request guestapi.Request) error {
	_, err := c.call(ctx, request)
	return err
}

// open starts a call. The caller closes the connection, or passes it to [Client.reuse] after the last reply.
func (c *Client) open(request guestapi.Request) (*guestapi.Conn, error) {
	conn, err := c.connFor(request)
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(CallTimeout)) // if it is closed, the send says so
	if err := conn.Send(request, request.Files...); err != nil {
		conn.Close()
		return nil, explain(err)
	}
	return conn, nil
}

func (c *Client) connFor(request guestapi.Request) (*guestapi.Conn, error) {
	if !c.Alive() {
		return nil, ErrGone
	}
	if !Supports(c.version) {
		return nil, ErrStalled
	}
	wrap := guestapi.ServerSide
	if request.WantsFiles() {
		wrap = guestapi.ServerSideTakingFiles
	} else if conn := c.idle.Swap(nil); conn != nil {
		return conn, nil
	}
	raw, err := Connect(c.folder)
	if err != nil {
		return nil, err
	}
	return wrap(raw), nil
}

func (c *Client) reuse(conn *guestapi.Conn) {
	if other := c.idle.Swap(conn); other != nil {
		other.Close()
	}
	if !c.Alive() {
		c.closeIdle() // the guest may have exited before the swap
	}
}

func (c *Client) closeIdle() {
	if conn := c.idle.Swap(nil); conn != nil {
		conn.Close()
	}
}

// await reads the next reply of a call, and returns a refusal as its error.
func await(ctx context.Context, conn *guestapi.Conn, timeout time.Duration) (guestapi.Reply, error) {
	var deadline time.Time
	if timeout != noTimeout {
		deadline = time.Now().Add(timeout)
	}
	var reply guestapi.Reply
	err := conn.SetReadDeadline(deadline)
	if err == nil {
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = conn.Receive(&reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, ctx.Err()
	case err != nil:
		return reply, explain(err)
	case reply.Error != nil:
		return reply, reply.Error
	}
	return reply, nil
}

// explain turns the failure of a connection into an error for callers.
func explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ErrStalled
	}
	return ErrGone
}
