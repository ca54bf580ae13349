package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/duplex"
)

// HostAlias names the server's own loopback, since localhost is the sandbox's.
const HostAlias = "host.sublet.internal"

const dialPatience = 20 * time.Second

// A Connection is one that a policy has allowed.
type Connection struct {
	Destination
	Dialled netip.Addr
	// Sent and Received count the sandbox's bytes, once it has closed.
	Sent, Received int64
}

// carry serves one connection from its start to its end.
func (r *Relay) carry(inside *net.TCPConn) {
	defer reset(inside) // which does nothing after an orderly close
	to, err := originalDestination(inside)
	if err != nil {
		return
	}
	c := Connection{Destination: r.names.destination(to)}
	server, err := r.dial(r.life, c.Destination)
	if err != nil {
		return
	}
	defer server.Close()
	remote, _ := server.RemoteAddr().(*net.TCPAddr)
	c.Dialled = remote.AddrPort().Addr().Unmap()
	defer r.track(inside, c)()
	// The policy may have changed during the dial, when a review would not have found the connection.
	if !r.permits(c.Destination, c.Dialled) || r.keeper.Opened(c) != nil {
		return
	}
	defer context.AfterFunc(r.life, func() {
		reset(inside)
		reset(server)
	})()
	if intercept := r.keeper.Interceptor(c.Destination); intercept != nil && opensWithTLS(inside, server) {
		counted := &countedConn{Conn: inside}
		intercept(counted, r.redial(c.Destination, server))
		c.Sent, c.Received = counted.read.Load(), counted.written.Load()
	} else {
		c.Sent, c.Received = duplex.Join(inside, server)
	}
	r.keeper.Closed(c)
}

func (r *Relay) track(inside *net.TCPConn, c Connection) (untrack func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[inside] = c
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, inside)
	}
}

func (r *Relay) permits(d Destination, address netip.Addr) bool {
	m, err := thisMachine(r.serverPort)
	return err == nil && m.permits(r.keeper.Policy(), d, address)
}

var errBlocked = errors.New("the network policy does not allow it")

// dial checks each address between its socket and its connect, so no other can be dialled in its place.
func (r *Relay) dial(ctx context.Context, d Destination) (*net.TCPConn, error) {
	if d.Name != "" && !r.keeper.Policy().mayResolve(d) {
		r.keeper.Blocked(d.String(), "")
		return nil, errBlocked
	}
	var refused atomic.Pointer[netip.Addr]
	var tried atomic.Bool
	dialer := net.Dialer{Timeout: dialPatience, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !r.permits(d, to.Addr()) {
			refused.Store(new(to.Addr()))
			return errBlocked
		}
		tried.Store(true)
		return nil
	}}
	conn, err := dialer.DialContext(ctx, "tcp", outside(d).String())
	if address := refused.Load(); address != nil && !tried.Load() {
		reason := ""
		if d.Name != "" {
			reason = notGiven(*address)
		}
		r.keeper.Blocked(d.String(), reason)
	}
	server, _ := conn.(*net.TCPConn)
	return server, err
}

// redial returns a dialer whose first connection is one that exists.
func (r *Relay) redial(d Destination, first net.Conn) func(context.Context) (net.Conn, error) {
	var used atomic.Bool
	return func(ctx context.Context) (net.Conn, error) {
		if !used.Swap(true) {
			return first, nil
		}
		conn, err := r.dial(ctx, d)
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
}

// outside returns a destination as this machine knows it.
func outside(d Destination) Destination {
	if d.Name == HostAlias {
		return Destination{Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: d.Port}
	}
	return d
}

func notGiven(address netip.Addr) string {
	return fmt.Sprintf("The name resolves to %s, which is not public. An entry must give that address too, and the server's own port is never reached.", address.Unmap())
}

// reset closes a connection so that the other end does not take it for complete.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // it may be closed
	conn.Close()
}

// opensWithTLS waits until either side speaks, and reports whether the sandbox began a handshake. It consumes nothing.
func opensWithTLS(inside, server *net.TCPConn) bool {
	const handshakeRecord = 0x16
	past, serverDone := time.Unix(1, 0), make(chan struct{})
	go func() {
		defer close(serverDone)
		peek(server)
		_ = inside.SetReadDeadline(past)
	}()
	first := peek(inside)
	_ = server.SetReadDeadline(past)
	<-serverDone
	return errors.Join(inside.SetReadDeadline(time.Time{}), server.SetReadDeadline(time.Time{})) == nil && first == handshakeRecord
}

// peek waits for a connection's next byte, and returns 0 if none comes.
func peek(conn *net.TCPConn) byte {
	var next [1]byte
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			_, _, err := syscall.Recvfrom(int(fd), next[:], syscall.MSG_PEEK)
			return !errors.Is(err, syscall.EAGAIN)
		})
	}
	return next[0]
}

type countedConn struct {
	net.Conn
	read, written atomic.Int64
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	return n, err
}
