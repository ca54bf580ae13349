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
	"net"
	"os"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/jail"
)

// MaxConnections is how many connections a sandbox can have open through its relay.
const MaxConnections = 512

const (
	keptAs    = "relay"
	namesFile = "names"
	// A command may exit as soon as the kernel has taken its bytes. These are how
	// long its connections then have to be accepted, and to deliver.
	acceptGrace  = 100 * time.Millisecond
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
	// Opened hears of a connection before any byte passes. An error refuses it.
	Opened(Connection) error
	// Closed follows each Opened that returned nil.
	Closed(Connection)
	// Interceptor returns what is to serve TLS for a destination, or nil to pass the bytes on.
	Interceptor(Destination) Interceptor
}

// An Interceptor serves a sandbox's connection until that ends, and dials the real server as it needs.
type Interceptor func(inside net.Conn, dial func(context.Context) (net.Conn, error))

// A Relay is the network of one sandbox.
type Relay struct {
	keeper      Keeper
	serverPort  uint16
	names       *names
	connections *net.TCPListener
	queries     *net.UDPConn

	start   sync.Once
	life    context.Context
	cutOff  context.CancelFunc
	serving sync.WaitGroup

	mu   sync.Mutex
	open map[*net.TCPConn]Connection
}

// Open gives a sandbox a network, or takes over the one that an earlier server
// gave it. Call [Relay.Start] next. No connection of it reaches serverPort on this machine.
func Open(ctx context.Context, j *jail.Jail, keeper Keeper, serverPort uint16) (*Relay, error) {
	sockets, err := socketsOf(ctx, j)
	if err != nil {
		return nil, err
	}
	defer wire.CloseAll(sockets)
	r := &Relay{keeper: keeper, serverPort: serverPort, open: map[*net.TCPConn]Connection{}}
	if r.names, err = loadNames(j.Path(namesFile)); err != nil {
		return nil, err
	}
	if r.connections, err = jail.Socket[*net.TCPListener](net.FileListener(sockets[0])); err != nil {
		return nil, err
	}
	if r.queries, err = jail.Socket[*net.UDPConn](net.FilePacketConn(sockets[1])); err != nil {
		return nil, errors.Join(err, r.connections.Close())
	}
	r.life, r.cutOff = context.WithCancel(context.Background())
	return r, nil
}

// Start begins to serve, unless it has. Until then, programs wait.
func (r *Relay) Start() {
	r.start.Do(func() {
		r.serving.Go(r.accept)
		go r.answerQueries()
	})
}

// socketsOf has the guest keep the sockets, since an ordinary user's next server could not make them again.
func socketsOf(ctx context.Context, j *jail.Jail) ([]*os.File, error) {
	if j.Adopted() {
		if kept, err := j.CallForFiles(ctx, wire.Request{Fetch: keptAs}, 2); err == nil {
			return kept.Files, nil
		}
	}
	sockets := make([]*os.File, 2)
	err := j.InNetwork(func() (err error) {
		sockets[0], sockets[1], err = divert()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("diverting the sandbox's connections: %w", err)
	}
	if _, err = j.Call(ctx, wire.Request{Keep: keptAs, Files: sockets}); err != nil {
		wire.CloseAll(sockets)
	}
	return sockets, err
}

func (r *Relay) accept() {
	defer r.connections.Close()
	places := make(chan struct{}, MaxConnections)
	for {
		inside, err := r.connections.AcceptTCP()
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, until some connection ends
			continue
		}
		select {
		case places <- struct{}{}:
			r.serving.Go(func() {
				defer func() { <-places }()
				r.carry(inside)
			})
		default:
			r.keeper.Crowded()
			reset(inside)
		}
	}
}

// Review cuts the connections that the policy no longer allows.
func (r *Relay) Review() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for inside, c := range r.open {
		if !r.permits(c.Destination, c.Dialled) {
			reset(inside)
		}
	}
}

// Drain closes the relay of a sandbox that has ended, once what its commands sent has been delivered.
func (r *Relay) Drain() {
	_ = r.connections.SetDeadline(time.Now().Add(acceptGrace)) // it may be closed
	defer time.AfterFunc(deliverGrace, r.cutOff).Stop()
	r.serving.Wait()
	r.Close()
}

// Close cuts every connection, and returns when the keeper has heard of that. New ones wait for the next relay.
func (r *Relay) Close() {
	r.connections.Close()
	r.queries.Close()
	r.cutOff()
	r.serving.Wait()
}
