// Package guest is PID 1 of every sandbox.
//
// It owns the sandbox's processes: it spawns and reaps them, enforces their
// timeouts and the lease, and writes their masked output and endings to logs that
// the server passed. So work goes on while no server runs. It also does every file
// operation, inside the sandbox and with the named user's permissions.
//
// The guest imports nothing of the server. They talk by package guestapi.
package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

type guest struct {
	life      *life
	processes *table
	activity  activity
	env       environment
	limits    limits
	secrets   secrets
	holders   holders
	sockets   sockets
	watches   atomic.Int32
	// bridged is nil unless the guest runs on gVisor.
	bridged *bridged
}

// Main serves calls until the sandbox's life is over, and then exits.
func Main() {
	runtime.LockOSThread()
	err := serve()
	fmt.Fprintln(os.Stderr, "sublet guest:", err)
	// A profile can deny the guest what bubblewrap has given it, and its name tells the server so.
	if profile, err := os.ReadFile("/proc/self/attr/apparmor/current"); err == nil {
		fmt.Fprintf(os.Stderr, "AppArmor: %s", profile)
	}
	os.Exit(1)
}

func serve() error {
	if os.Getpid() != 1 {
		return errors.New("only a server can start this, as the first process of a sandbox")
	}
	commands, err := openCommandGroup() // while this thread has all its capabilities
	if err != nil {
		return fmt.Errorf("making the commands' cgroup: %w", err)
	}
	copies, err := newCopyCount()
	if err != nil {
		return fmt.Errorf("making %s: %w", copiesFile, err)
	}
	spawner, err := newSpawner(commands)
	if err = errors.Join(err, harden()); err != nil {
		return err
	}
	g := &guest{processes: newTable(spawner), limits: limits{memory: (*memoryLimit)(nil)}}
	g.activity.processes = g.processes
	g.life = newLife(&g.activity, g.processes.pause, func() {
		g.shutdown(func() {})
		os.Exit(0)
	})
	if onGVisor {
		err = g.serveBridge(commands, copies)
	} else {
		err = g.serveListener()
	}
	if err != nil {
		return err
	}
	select {} // holding the main thread, on which every wake-up would cost a hand-over
}

func (g *guest) serveListener() error {
	// Listening again makes the kernel name the guest as the socket's peer,
	// so a server learns the guest's pid without having to trust the guest.
	if err := unix.Listen(guestapi.ListenerFD, unix.SOMAXCONN); err != nil {
		return err
	}
	listener, err := takeListener(guestapi.ListenerFD)
	if err == nil {
		go g.accept(listener)
	}
	return err
}

func (g *guest) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			// Out of descriptors, most likely: calls that end will free some.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go g.answer(guestapi.GuestSide(conn))
	}
}

// answer serves the calls of one connection.
func (g *guest) answer(conn *guestapi.Conn) {
	defer conn.Close()
	for {
		var request guestapi.Request
		if err := conn.Receive(&request); err != nil {
			return
		}
		reply, err := g.dispatch(conn, &request)
		if errors.Is(err, errTunnelled) {
			return
		} else if err != nil {
			refusal := *explain(err)
			refusal.Message = g.secrets.set.Load().Mask(refusal.Message) // it may name a file
			reply = guestapi.Reply{Error: &refusal}
		}
		if conn.Send(reply, reply.Files...) != nil || request.Streams() || err != nil {
			return
		}
	}
}

// attach greets a server and returns when it is gone.
func (g *guest) attach(conn *guestapi.Conn, r *guestapi.Attach) error {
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
	g.useImage(r)
	g.life.serverAttached()
	defer g.life.serverDetached()
	if err := conn.Send(guestapi.Reply{Version: guestapi.Version}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func (g *guest) lease(r *guestapi.Lease, files []serverFile) error {
	if len(files) > 0 {
		g.life.setDeadlineFile(files[0])
	}
	variables, err := g.secrets.register(r.Env)
	if err != nil {
		return err
	}
	g.env.addLeased(variables)
	g.holders.addLeased(r.Env)
	return g.life.lease(r)
}

// hold freezes the processes until the connection ends, so that they thaw if the server dies.
func (g *guest) hold(conn *guestapi.Conn) error {
	defer func() { _ = g.processes.hold(-1) }()
	if err := g.processes.hold(+1); err != nil {
		return err
	}
	if err := conn.Send(guestapi.Reply{}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

// takeListener closes fd, and returns a listener on the same socket.
func takeListener(fd int) (*net.UnixListener, error) {
	file := os.NewFile(uintptr(fd), "listener")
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
