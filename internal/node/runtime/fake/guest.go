package fake

import (
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A Guest answers the calls of one sandbox. It is safe for concurrent use.
type Guest struct {
	listener *net.UnixListener
	log      *os.File

	mu    sync.Mutex
	conns map[*guestapi.Conn]bool // false for those of a server that has crashed
	// stalled is closed when the guest answers again. It is nil while it answers.
	stalled    chan struct{}
	dead       bool
	closed     bool // it refuses commands
	lease      guestapi.Lease
	leaseCalls int
	commands   map[string]*command
	ran        []string
	ranShell   bool
	activity   guestapi.Activity
}

func startGuest(launch runtime.Launch) (*Guest, error) {
	listener, err := net.FileListener(launch.Listener)
	if err != nil {
		return nil, err
	}
	log, err := unix.FcntlInt(launch.Log.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	g := &Guest{log: os.NewFile(uintptr(log), "log"), conns: map[*guestapi.Conn]bool{}, commands: map[string]*command{}}
	g.listener, _ = listener.(*net.UnixListener)
	go g.accept()
	return g, nil
}

// Lease returns the last lease that the guest was told, and how many it has been told.
func (g *Guest) Lease() (last guestapi.Lease, count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lease, g.leaseCalls
}

// Ran returns the scripts that the guest has run, in order.
func (g *Guest) Ran() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.ran)
}

// RanShell reports whether the guest was told to start its shell as a warm-up.
func (g *Guest) RanShell() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ranShell
}

// SetActivity decides what the guest says goes on in it.
func (g *Guest) SetActivity(activity guestapi.Activity) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.activity = activity
}

// Stall makes the guest answer no new call until resume is called.
func (g *Guest) Stall() (resume func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	stalled := make(chan struct{})
	g.stalled = stalled
	return sync.OnceFunc(func() { close(stalled) })
}

// Die ends the guest as SIGKILL would: no log gets an ending.
func (g *Guest) Die() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dead = true
	g.listener.Close()
	g.log.Close()
	for conn, current := range g.conns {
		if current {
			conn.Close()
		}
	}
}

func (g *Guest) forgetConnections() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for conn := range maps.Clone(g.conns) {
		g.conns[conn] = false
	}
}

func (g *Guest) accept() {
	for {
		raw, err := g.listener.AcceptUnix()
		if err != nil {
			return
		}
		conn := guestapi.GuestSide(raw)
		g.mu.Lock()
		g.conns[conn] = true
		if g.dead {
			conn.Close()
		}
		g.mu.Unlock()
		go g.serve(conn)
	}
}

func (g *Guest) serve(conn *guestapi.Conn) {
	for {
		var request guestapi.Request
		if conn.Receive(&request) != nil {
			conn.Close()
			return
		}
		g.mu.Lock()
		stalled := g.stalled
		g.mu.Unlock()
		if stalled != nil {
			<-stalled
		}
		if g.isCurrent(conn) {
			g.send(conn, g.answer(conn, request))
		}
	}
}

func (g *Guest) isCurrent(conn *guestapi.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.conns[conn] && !g.dead
}

func (g *Guest) send(conn *guestapi.Conn, reply guestapi.Reply) {
	if g.isCurrent(conn) {
		_ = conn.Send(reply) // the server may have hung up
	}
}

// answer returns a call's last reply.
func (g *Guest) answer(conn *guestapi.Conn, r guestapi.Request) guestapi.Reply {
	switch {
	case r.Start != nil:
		return g.start(conn, *r.Start)
	case r.Watch != "":
		return g.report(conn, r.Watch)
	case r.Kill != nil:
		g.end(r.Kill.ID, api.ReasonKilled)
	case r.Shutdown:
		g.shutDown()
	case r.CloseIfUnused:
		g.closeIfUnused()
	case r.Lease != nil:
		guestapi.CloseAll(conn.TakeFiles())
		g.mu.Lock()
		defer g.mu.Unlock()
		g.lease = *r.Lease
		g.leaseCalls++
	case r.Activity:
		g.mu.Lock()
		defer g.mu.Unlock()
		return guestapi.Reply{Activity: new(g.activity)}
	case r.WarmUp != nil:
		g.mu.Lock()
		defer g.mu.Unlock()
		g.ranShell = r.WarmUp.Shell
	case r.Attach != nil:
		return guestapi.Reply{Version: guestapi.Version}
	default:
		return guestapi.Reply{Error: api.Errorf(api.Unsupported, "the fake guest does not take this call")}
	}
	return guestapi.Reply{}
}
