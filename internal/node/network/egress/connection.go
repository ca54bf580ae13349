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

const dialTimeout = 20 * time.Second

// A Connection is one that a policy has allowed.
type Connection struct {
	Destination
	// Dialled is not valid if only the server's proxy knows the address.
	Dialled netip.Addr
	// Sent and Received count the sandbox's bytes, once it has closed.
	Sent, Received int64
	// Cut says that a change of policy has closed it.
	Cut bool
}

// An outbound is a connection to a destination, which may lead through the server's proxy.
type outbound struct {
	stream
	socket  *net.TCPConn // beneath the stream, or the same
	address netip.Addr
}

type stream interface {
	net.Conn
	CloseWrite() error
}

// judge returns where a connection is going, and whether that is allowed as far as can be told without a lookup.
func (r *Relay) judge(inside *net.TCPConn) (Destination, bool) {
	to, err := originalDestination(inside)
	if err != nil {
		return Destination{}, false
	}
	d := r.names.destination(to)
	allowed := d.Name != "" && r.keeper.Policy().mayResolve(d) || d.Name == "" && r.permits(d, d.Address)
	if !allowed {
		r.keeper.Blocked(d.String(), "")
	}
	return d, allowed
}

// carry serves one connection from its start to its end.
func (r *Relay) carry(inside *net.TCPConn, d Destination) {
	life, cut := context.WithCancelCause(r.life)
	defer cut(nil)
	context.AfterFunc(life, func() { duplex.Reset(inside) }) // which does nothing after an orderly close
	dial := func() (outbound, Connection, error) { return r.connect(life, cut, d) }
	server, c, err := dial()
	if err != nil {
		return
	}
	if intercept := r.keeper.Interceptor(d); intercept != nil && opensWithTLS(inside, server) {
		counted := &countedConn{Conn: inside}
		var used atomic.Bool
		intercept(counted, func() (net.Conn, error) {
			if !used.Swap(true) {
				return server.stream, nil
			}
			another, _, err := dial()
			return another.stream, err
		})
		c.Sent, c.Received = counted.read.Load(), counted.written.Load()
	} else {
		c.Sent, c.Received = duplex.Join(inside, server.stream)
	}
	c.Cut = errors.Is(context.Cause(life), errBlocked)
	r.keeper.Closed(c)
}

// connect returns a connection to a destination that is on record, and under review until life ends.
func (r *Relay) connect(
	life context.Context, cut context.CancelCauseFunc, d Destination,
) (outbound, Connection, error) {
	server, err := r.dial(life, d)
	if err != nil {
		return outbound{}, Connection{}, err
	}
	c := Connection{Destination: d, Dialled: server.address}
	r.mu.Lock()
	r.open[&c] = cut
	r.mu.Unlock()
	context.AfterFunc(life, func() {
		duplex.Reset(server.socket)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, &c)
	})
	// The policy may have changed during the dial, when a review would not have found the connection.
	if !r.permits(d, c.Dialled) {
		return outbound{}, c, errBlocked
	}
	return server, c, r.keeper.Opened(c)
}

func (r *Relay) permits(d Destination, address netip.Addr) bool {
	if !address.IsValid() {
		return upstreamFor(d) != nil && r.keeper.Policy().mayLeaveToProxy(d)
	}
	m, err := thisMachine(r.serverPorts)
	return err == nil && m.permits(r.keeper.Policy(), d, address)
}

var errBlocked = errors.New("the network policy does not allow it")

func (r *Relay) dial(ctx context.Context, d Destination) (outbound, error) {
	if proxy := upstreamFor(d); proxy != nil {
		return r.dialByProxy(ctx, d, proxy)
	}
	return r.dialDirectly(ctx, d)
}

// dialDirectly checks each address between its socket and its connect, so no other can be dialled in its place.
func (r *Relay) dialDirectly(ctx context.Context, d Destination) (outbound, error) {
	var refused atomic.Pointer[netip.Addr]
	var tried atomic.Bool
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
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
	} else if err != nil && ctx.Err() == nil {
		r.keeper.Unreachable(d, err)
	}
	if err != nil {
		return outbound{}, err
	}
	socket, _ := conn.(*net.TCPConn)
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	return outbound{socket, socket, remote.AddrPort().Addr().Unmap()}, nil
}

// outside returns a destination as this machine knows it.
func outside(d Destination) Destination {
	if d.Name == HostAlias {
		return Destination{Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: d.Port}
	}
	return d
}

func notGiven(address netip.Addr) string {
	return fmt.Sprintf("The name resolves to %s, which is not public. "+
		"An entry must give that address too, and the server's own port is never reached.", address.Unmap())
}

// opensWithTLS waits until either side speaks, and reports whether the sandbox began a handshake. It consumes nothing.
func opensWithTLS(inside *net.TCPConn, server outbound) bool {
	const handshakeRecord = 0x16
	past := time.Unix(1, 0)
	serverDone := make(chan struct{})
	go func() {
		defer close(serverDone)
		server.awaitByte()
		_ = inside.SetReadDeadline(past)
	}()
	first := peek(inside)
	_ = server.SetReadDeadline(past)
	<-serverDone
	cleared := errors.Join(inside.SetReadDeadline(time.Time{}), server.SetReadDeadline(time.Time{})) == nil
	return cleared && first == handshakeRecord
}

// awaitByte returns when a read would, and consumes nothing.
func (o outbound) awaitByte() {
	if secured, ok := o.stream.(securedStream); ok {
		_, _ = secured.ahead.Peek(1) // a later read meets the same error, unless that is the deadline
	} else {
		peek(o.socket)
	}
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
