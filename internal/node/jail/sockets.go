package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// ErrForeign means that an ordinary user's earlier server started the sandbox,
// in a user namespace where this server's capabilities count for nothing.
var ErrForeign = errors.New("the sandbox's namespaces are an earlier server's")

// InNetwork calls f on a thread whose new sockets belong to the sandbox's network.
func (j *Jail) InNetwork(f func() error) error {
	return onThrowawayThread(func() error {
		err := j.withGuest(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWNET) })
		switch {
		case err == nil:
			return f()
		case errors.Is(err, unix.EPERM) && j.Adopted():
			return ErrForeign
		case !j.Alive():
			return ErrGone
		}
		return fmt.Errorf("entering the sandbox's network: %w", err)
	})
}

// CallForFiles makes a call that is answered with count descriptors, which the caller closes.
func (j *Jail) CallForFiles(ctx context.Context, request guestapi.Request, count int) (guestapi.Reply, error) {
	conn, err := j.Open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer conn.Close()
	reply, err := Await(ctx, conn, CallPatience)
	if reply.Files = conn.TakeFiles(); err == nil && len(reply.Files) != count {
		err = fmt.Errorf("the guest passed %d descriptors, not %d", len(reply.Files), count)
	}
	if err != nil {
		guestapi.CloseAll(reply.Files)
	}
	return reply, err
}

// Socket checks that what a guest has passed is the kind of socket that was asked for.
func Socket[T io.Closer](socket io.Closer, err error) (T, error) {
	wanted, ok := socket.(T)
	if err == nil && !ok {
		err = errors.Join(fmt.Errorf("the guest passed a %T", socket), socket.Close())
	}
	return wanted, err
}

// A Tunnel is a connection to a port of a sandbox.
type Tunnel interface {
	net.Conn
	CloseWrite() error
}

// maxTunnels bounds the connections into one sandbox.
const maxTunnels = 512

// Dial connects to a port of the sandbox's loopback. The guest carries the bytes,
// so it needs neither a network nor any right in the sandbox's namespaces.
func (j *Jail) Dial(ctx context.Context, port uint16) (_ Tunnel, err error) {
	release := sync.OnceFunc(func() { j.tunnels.Add(-1) })
	defer func() {
		if err != nil {
			release()
		}
	}()
	if j.tunnels.Add(1) > maxTunnels {
		return nil, &api.Error{Code: api.QuotaExceeded, Message: fmt.Sprintf("the sandbox's ports have the %d connections that they may have at once; close some", maxTunnels), RetryAfter: 1}
	}
	conn, err := j.Open(guestapi.Request{Dial: port})
	if err != nil {
		return nil, err
	}
	if _, err = Await(ctx, conn, CallPatience); err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return tunnel{conn.UnixConn, conn.Stream(), release}, nil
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
