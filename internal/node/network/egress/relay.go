// Package egress carries a sandbox's TCP connections to where its policy allows.
//
// A sandbox's network namespace never has a way out. [Open] diverts its connections
// and DNS queries to sockets that a [Relay] holds. The relay answers each allowed
// name with a stand-in address, so it knows which name a connection is for. It
// resolves that name itself, and checks each address just as it is dialled.
package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/duplex"
)

// MaxConnections is how many connections a sandbox can have open through its relay.
const MaxConnections = 512

const (
	// NamesFile has the names that a sandbox has resolved, in its folder.
	NamesFile = "names"
	// A command may exit as soon as the kernel has taken its bytes. This is how long they then have to be delivered.
	deliverGrace = 5 * time.Second
)

// A Keeper decides for one relay, and hears what happens. Its methods are called concurrently.
type Keeper interface {
	// Policy returns the policy as it is now.
	Policy() Policy
	// Blocked hears of a refusal before the program does. A reason comes where the host itself is allowed.
	Blocked(host, reason string)
	// Crowded hears of a connection that was refused for being past MaxConnections.
	Crowded()
	// Unreachable hears of an allowed destination that could not be connected to.
	Unreachable(Destination, error)
	// Opened hears of a connection before any byte passes. An error refuses it.
	Opened(Connection) error
	// Closed hears of the end of a sandbox's connection, behind which an interceptor may have opened several.
	Closed(Connection)
	// Interceptor returns what is to serve TLS for a destination, or nil to pass the bytes on.
	Interceptor(Destination) Interceptor
}

// An Interceptor serves a sandbox's connection until that ends, and dials the real server as it needs.
type Interceptor func(inside net.Conn, dial func() (net.Conn, error))

// A Relay is the network of one sandbox.
type Relay struct {
	keeper      Keeper
	serverPorts []uint16
	names       *names
	connections *os.File // a listener
	queries     *net.UDPConn
	// unresolved has the time at which a name was last left to the server's proxy.
	unresolved sync.Map

	life    context.Context
	cutOff  context.CancelFunc
	serving sync.WaitGroup

	// accepting is held while connections are taken from the listener and first judged.
	accepting sync.Mutex
	places    chan struct{}
	serves    bool

	mu   sync.Mutex
	open map[*Connection]context.CancelCauseFunc
}

// Open returns a relay for the sockets of [Divert], which the caller closes. Call [Relay.Start] next.
// It keeps the sandbox's names in folder. No connection of it reaches serverPorts on this machine.
func Open(connections, queries *os.File, folder string, keeper Keeper, serverPorts []uint16) (_ *Relay, err error) {
	r := &Relay{
		keeper:      keeper,
		serverPorts: serverPorts,
		places:      make(chan struct{}, MaxConnections),
		open:        map[*Connection]context.CancelCauseFunc{},
	}
	if r.names, err = loadNames(filepath.Join(folder, NamesFile)); err != nil {
		return nil, err
	}
	listener, err := Socket[*net.TCPListener](net.FileListener(connections))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if r.connections, err = listener.File(); err != nil {
		return nil, err
	}
	if r.queries, err = Socket[*net.UDPConn](net.FilePacketConn(queries)); err != nil {
		return nil, errors.Join(err, r.connections.Close())
	}
	r.life, r.cutOff = context.WithCancel(context.Background())
	return r, nil
}

// Start begins to serve, unless it has. Until then, programs wait.
func (r *Relay) Start() {
	r.accepting.Lock()
	defer r.accepting.Unlock()
	if !r.serves {
		r.serves = true
		go r.accept()
		go r.answerQueries()
	}
}

func (r *Relay) accept() {
	if raw, err := r.connections.SyscallConn(); err == nil {
		_ = raw.Read(func(listener uintptr) bool { // until it is closed
			r.takeWaiting(int(listener))
			return false
		})
	}
}

// Settle returns when the keeper has heard of the refusals so far. A command can
// exit before its connection is accepted, since the kernel has completed it.
func (r *Relay) Settle() {
	if raw, err := r.connections.SyscallConn(); err == nil {
		_ = raw.Control(func(listener uintptr) { r.takeWaiting(int(listener)) })
	}
}

func (r *Relay) takeWaiting(listener int) {
	for more := true; more; {
		r.accepting.Lock()
		more = r.serves && r.takeOne(listener)
		r.accepting.Unlock()
	}
}

// takeOne accepts a connection, and reports whether there may be another.
func (r *Relay) takeOne(listener int) bool {
	fd, _, err := syscall.Accept4(listener, syscall.SOCK_CLOEXEC)
	if err != nil {
		return errors.Is(err, syscall.EINTR) || errors.Is(err, syscall.ECONNABORTED)
	}
	file := os.NewFile(uintptr(fd), "connection")
	inside, err := Socket[*net.TCPConn](net.FileConn(file))
	file.Close()
	if err != nil {
		return true
	}
	d, allowed := r.judge(inside)
	if !allowed {
		duplex.Reset(inside)
		return true
	}
	select {
	case r.places <- struct{}{}:
		r.serving.Go(func() {
			defer func() { <-r.places }()
			r.carry(inside, d)
		})
	default:
		r.keeper.Crowded()
		duplex.Reset(inside)
	}
	return true
}

// stopAccepting leaves later connections to the next relay.
func (r *Relay) stopAccepting() {
	r.accepting.Lock()
	r.serves = false
	r.accepting.Unlock()
	r.connections.Close()
	r.queries.Close()
}

// Review cuts the connections that the policy no longer allows.
func (r *Relay) Review() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c, cut := range r.open {
		if !r.permits(c.Destination, c.Dialled) {
			cut(errBlocked)
		}
	}
}

// Drain closes the relay of a sandbox that has ended, once what its commands sent has been delivered.
func (r *Relay) Drain() {
	r.Settle()
	r.stopAccepting()
	defer time.AfterFunc(deliverGrace, r.cutOff).Stop()
	r.serving.Wait()
	r.Close()
}

// Close cuts every connection, and returns when the keeper has heard of that. New ones wait for the next relay.
func (r *Relay) Close() {
	r.stopAccepting()
	r.cutOff()
	r.serving.Wait()
}

// Socket checks that a descriptor which a guest has passed is the kind of socket that was asked for.
func Socket[T io.Closer](socket io.Closer, err error) (T, error) {
	wanted, ok := socket.(T)
	if err == nil && !ok {
		err = errors.Join(fmt.Errorf("the guest passed a %T", socket), socket.Close())
	}
	return wanted, err
}
