package guest

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/bridge"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// onGVisor says that the sandbox has a kernel of its own. The server's calls then come across a bridge.
var onGVisor = slices.Contains(os.Environ(), guestapi.OwnKernel)

// bridged is what a guest has on gVisor.
type bridged struct {
	*bridge.Guest
	// restores counts how often the sandbox has been restored from an image.
	restores atomic.Int64
	// resumed has the call that suspended the sandbox let go, after a restore.
	resumed chan struct{}
	copies  *copyCount
}

func (g *guest) serveBridge(commands *commandGroup, copies *copyCount) error {
	if err := unix.SetNonblock(guestapi.ListenerFD, true); err != nil {
		return err
	}
	g.processes.freezer.file, g.processes.freezer.role = commands.freezer, guestapi.RoleFreeze
	g.limits.processEvents = commands.processEvents
	g.limits.memory = newKernelMemoryLimit(commands)
	b := &bridged{Guest: bridge.NewGuest(os.NewFile(guestapi.ListenerFD, "bridge")), resumed: make(chan struct{})}
	b.copies, g.bridged = copies, b
	accept := func(s *bridge.Stream) {
		go g.answer(guestapi.BridgedGuestSide(&bridgedCall{Stream: s, bridge: b.Guest}))
	}
	go func() {
		_ = b.Serve(accept, g.restored) // whatever has ended the bridge, nothing can reach the sandbox any more
		os.Exit(1)
	}()
	return nil
}

// A bridgedCall is a server's connection.
type bridgedCall struct {
	*bridge.Stream
	bridge *bridge.Guest
	// passing go with the next write.
	passing []*bridge.File
}

func (c *bridgedCall) takeFiles() (files []serverFile) {
	for _, file := range c.bridge.TakeFiles(c.Stream) {
		files = append(files, file)
	}
	return files
}

func (c *bridgedCall) passWithReply(files []serverFile) (err error) {
	passing := make([]*bridge.File, len(files))
	for i, file := range files {
		if listener, ok := file.(*relayedListener); ok {
			passing[i], err = listener.outside()
		} else if passing[i], _ = file.(*bridge.File); passing[i].Stale() {
			err = api.Errorf(api.NotFound, "the sandbox has no such socket")
		}
		if err != nil {
			return err
		}
	}
	c.passing = passing
	return nil
}

func (c *bridgedCall) Write(p []byte) (int, error) {
	if c.passing == nil {
		return c.Stream.Write(p)
	}
	defer func() { c.passing = nil }()
	return len(p), c.bridge.Pass(c.Stream, p, c.passing)
}

// A relayedListener passes its connections on to a socket that the host's end of the bridge has made.
type relayedListener struct {
	serverFile // which is nil, since nothing writes to a listener
	bridge     *bridge.Guest
	inside     *net.UnixListener

	mu    sync.Mutex
	outer *bridge.File
}

func relayListener(across *bridge.Guest, inside *net.UnixListener) *relayedListener {
	l := &relayedListener{bridge: across, inside: inside}
	go func() {
		// More wait, as they do for a server that has the socket itself.
		const maxConnections = 16
		for relayed := make(chan struct{}, maxConnections); ; {
			relayed <- struct{}{}
			conn, err := inside.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			go func() {
				defer func() { <-relayed }()
				if err != nil {
					time.Sleep(50 * time.Millisecond) // out of descriptors, most likely
					return
				}
				l.relay(conn)
			}()
		}
	}()
	return l
}

func (l *relayedListener) relay(conn *net.UnixConn) {
	defer conn.Close()
	if outer, err := l.outside(); err == nil {
		if stream, err := outer.Dial(); err == nil {
			duplex.Join(conn, stream)
		}
	}
}

// outside returns the host's socket, which it has made anew after a restore.
func (l *relayedListener) outside() (_ *bridge.File, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outer == nil || l.outer.Stale() {
		l.outer, err = l.bridge.Listen()
	}
	return l.outer, err
}

func (l *relayedListener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outer != nil {
		l.outer.Close()
	}
	return l.inside.Close()
}
