// Package guest is PID 1 of every sandbox.
//
// It owns the sandbox's processes: it spawns and reaps them, enforces their
// timeouts and the lease, and writes their masked output and endings to logs that
// the server passed. So work goes on while no server runs. It also does every file
// operation, inside the sandbox and with the named user's permissions.
//
// The guest imports nothing of the server. They talk by package wire.
package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

type guest struct {
	life      *life
	processes *table
	env       environment
	limits    limits
	secrets   secrets
	sockets   sockets
	watches   atomic.Int32
}

// Main serves calls until the sandbox's life is over, and then exits.
func Main() {
	runtime.LockOSThread()
	err := serve()
	fmt.Fprintln(os.Stderr, "sublet guest:", err)
	os.Exit(1)
}

func serve() error {
	if os.Getpid() != 1 {
		return errors.New("only a server can start this, as the first process of a sandbox")
	}
	spawner, err := newSpawner()
	if err = errors.Join(err, harden()); err != nil {
		return err
	}
	listener, err := inheritedListener()
	if err != nil {
		return err
	}
	g := &guest{processes: newTable(spawner)}
	g.life = newLife(g.processes.pause, func() {
		g.processes.shutdown()
		os.Exit(0)
	})
	go g.accept(listener)
	select {} // holding the main thread, on which every wake-up would cost a hand-over
}

func (g *guest) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			// Out of descriptors, most likely: calls that end will free some.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go g.answer(wire.GuestSide(conn))
	}
}

// answer serves the calls of one connection.
func (g *guest) answer(conn *wire.Conn) {
	defer conn.Close()
	for {
		var request wire.Request
		if err := conn.Receive(&request); err != nil {
			return
		}
		reply, err := g.dispatch(conn, &request)
		if errors.Is(err, errTunnelled) {
			return
		} else if err != nil {
			refusal := *explain(err)
			refusal.Message = g.secrets.set.Load().Mask(refusal.Message) // it may name a file
			reply = wire.Reply{Error: &refusal}
		}
		if conn.Send(reply, reply.Files...) != nil || request.Streams() || err != nil {
			return
		}
	}
}

// dispatch runs a call and returns its last reply.
func (g *guest) dispatch(conn *wire.Conn, r *wire.Request) (wire.Reply, error) {
	switch {
	case r.Attach != nil:
		return wire.Reply{}, g.attach(conn, r.Attach)
	case r.Lease != nil:
		return wire.Reply{}, g.lease(r.Lease)
	case r.Which != nil:
		return wire.Reply{Names: g.env.which(r.Which)}, nil
	case r.Shutdown:
		g.processes.shutdown()
		return wire.Reply{}, nil
	case r.CloseIfUnused:
		g.processes.closeIfUnused()
		return wire.Reply{}, nil
	case r.Halt != "":
		g.processes.halt(r.Halt)
		return wire.Reply{}, nil
	case r.KillAll:
		return wire.Reply{Count: g.processes.restart()}, nil
	case r.Hold:
		return wire.Reply{}, g.hold(conn)
	case r.NoSetID != nil:
		return wire.Reply{}, g.processes.spawner.forbidSetID(r.NoSetID)
	case r.Start != nil:
		return g.start(conn, r.Start)
	case r.Watch != "":
		return g.watch(conn, r.Watch)
	case r.Pace != "":
		return wire.Reply{}, g.pace(conn, r.Pace)
	case r.Stdin != nil:
		return g.writeStdin(r.Stdin)
	case r.Kill != nil:
		g.kill(r.Kill)
		return wire.Reply{}, nil
	case r.Resize != nil:
		return wire.Reply{}, g.resize(r.Resize)
	case r.Defaults != nil:
		g.env.addBeneath(r.Defaults)
		return wire.Reply{}, nil
	case r.Keep != "":
		g.sockets.keep(r.Keep, conn.TakeFiles()...)
		return wire.Reply{}, nil
	case r.Fetch != "":
		return g.sockets.find(r.Fetch)
	case r.Listen != "":
		return g.sockets.listen(r.Listen)
	case r.Unlisten != "":
		g.sockets.unlisten(r.Unlisten)
		return wire.Reply{}, nil
	case r.Dial != 0:
		return wire.Reply{}, tunnel(conn, r.Dial)
	}
	return g.dispatchFiles(conn, r)
}

// dispatchFiles runs a call on the sandbox's files.
func (g *guest) dispatchFiles(conn *wire.Conn, r *wire.Request) (wire.Reply, error) {
	switch {
	case r.Read != nil:
		return onPath(r.Read.Path, func(name string) (wire.Reply, error) { return g.secrets.readFile(conn, name, r.Read) })
	case r.Write != nil:
		return onPath(r.Write.Path, func(name string) (wire.Reply, error) {
			return g.secrets.writeFile(name, r.Write, conn.BodyReader())
		})
	case r.Edit != nil:
		return onPath(r.Edit.Path, func(name string) (wire.Reply, error) { return g.secrets.editFile(name, r.Edit) })
	case r.Pack != nil:
		return onPath(*r.Pack, func(name string) (wire.Reply, error) { return wire.Reply{}, pack(conn, name) })
	case r.Unpack != nil:
		return onPath(*r.Unpack, func(name string) (wire.Reply, error) { return unpack(conn.BodyReader(), name) })
	case r.Stat != nil:
		return onPath(*r.Stat, func(name string) (wire.Reply, error) { return g.newDescriber().reply(name, 0) })
	case r.MakeFolder != nil:
		return onPath(*r.MakeFolder, g.newDescriber().makeFolder)
	case r.Move != nil:
		return g.newDescriber().move(r.Move)
	case r.Remove != nil:
		return onPath(*r.Remove, remove)
	case r.List != nil:
		return onPath(r.List.Path, func(name string) (wire.Reply, error) {
			return wire.Reply{}, g.newDescriber().list(conn, name, r.List.Depth)
		})
	case r.Notify != nil:
		return onPath(r.Notify.Path, func(name string) (wire.Reply, error) { return wire.Reply{}, g.notify(conn, name, r.Notify) })
	}
	return wire.Reply{}, api.Errorf(api.Unsupported, "this sandbox was started by an older version of Sublet; create a new one")
}

// attach greets a server and returns when it is gone.
func (g *guest) attach(conn *wire.Conn, r *wire.Attach) error {
	if r.Limits != nil {
		if err := g.confine(r.Limits, conn.TakeFiles()); err != nil {
			fmt.Fprintln(os.Stderr, "cannot confine commands:", err)
			return err
		}
	}
	if r.Sudo {
		if err := g.offerSudo(); err != nil {
			fmt.Fprintln(os.Stderr, "cannot offer sudo:", err)
			return err
		}
	}
	g.env.add(r.Env)
	g.life.serverCame()
	defer g.life.serverLeft()
	if err := conn.Send(wire.Reply{Version: wire.Version}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func (g *guest) lease(r *wire.Lease) error {
	variables, err := g.secrets.admit(r.Env)
	if err != nil {
		return err
	}
	g.env.add(variables)
	return g.life.lease(r)
}

// hold keeps the processes still for as long as the server waits, so that its death lets them go on.
func (g *guest) hold(conn *wire.Conn) error {
	defer func() { _ = g.processes.hold(-1) }()
	if err := g.processes.hold(+1); err != nil {
		return err
	}
	if err := conn.Send(wire.Reply{}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func (g *guest) start(conn *wire.Conn, r *wire.Start) (wire.Reply, error) {
	if r.Sole {
		g.life.jobStarted()
	}
	p, err := g.startProcess(conn, r)
	if r.Sole {
		go func() {
			if err == nil {
				<-p.done
			}
			g.life.jobEnded()
		}()
	}
	if err != nil {
		return wire.Reply{}, err
	}
	return p.report(conn)
}

var errNoProcess = api.Errorf(api.NotFound, "the process has ended")

func (g *guest) watch(conn *wire.Conn, id string) (wire.Reply, error) {
	p := g.processes.find(id)
	if p == nil {
		return wire.Reply{}, errNoProcess
	}
	return p.report(conn)
}

func (g *guest) pace(conn *wire.Conn, id string) error {
	p := g.processes.find(id)
	if p == nil {
		return errNoProcess
	}
	defer p.output.stopPacing(conn)
	for {
		var cursor int64
		if err := conn.Receive(&cursor); err != nil {
			return err
		}
		p.output.pace(conn, cursor)
	}
}

func (g *guest) writeStdin(r *wire.Stdin) (wire.Reply, error) {
	p := g.processes.find(r.ID)
	if p == nil {
		return wire.Reply{}, api.Errorf(api.Conflict, "the process has ended, so its stdin is closed")
	}
	n, err := p.stdin.write(r)
	return wire.Reply{Count: n}, err
}

func (g *guest) resize(r *wire.Resize) error {
	p := g.processes.find(r.ID)
	if p == nil {
		return api.Errorf(api.Conflict, "the process has ended, and its terminal with it")
	}
	return p.stdin.resize(r.TerminalSize)
}

func (g *guest) kill(r *wire.Kill) {
	if p := g.processes.find(r.ID); p != nil {
		p.kill(r.Signal)
	} else if r.PID > 1 {
		killLeftovers(r.PID, r.Signal)
	}
}

func inheritedListener() (*net.UnixListener, error) {
	file := os.NewFile(wire.ListenerFD, "listener")
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	unixListener, ok := listener.(*net.UnixListener)
	if !ok {
		return nil, errors.New("the listener is not a Unix socket")
	}
	return unixListener, nil
}
