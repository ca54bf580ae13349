package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/cli/modes"
)

const (
	// detachKey is Ctrl-], as in telnet.
	detachKey = 0x1d
	// interruptKey is Ctrl-C.
	interruptKey = 0x03
	escapeKey    = 0x1b
	// maxUnsentReads is far more than anyone types during an outage. Past it, a paste waits its turn.
	maxUnsentReads = 1024
	// lastKeysTimeout is how long detaching waits for the keys before it to leave.
	lastKeysTimeout = 300 * time.Millisecond
)

var errDetached = errors.New("detached")

// A screen is our own terminal while it stands for that of a process or a job.
type screen struct {
	before *term.State
	// detachable says that detachKey leaves. Otherwise it is a key like any other.
	detachable bool
	// typedInterrupt is set before a Ctrl-C is sent, and cleared by later typing.
	typedInterrupt atomic.Bool

	mu      sync.Mutex
	changed sync.Cond        // at each new socket
	socket  *client.Terminal // the connection of the moment
	modes   modes.Tracker
	closed  bool
}

func openScreen(detachable bool) (s *screen, err error) {
	s = &screen{detachable: detachable}
	s.changed.L = &s.mu
	s.before, err = term.MakeRaw(syscall.Stdin)
	return s, err
}

// close hands the terminal back as it was, whatever the program has left on.
func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	fmt.Print(s.modes.Undo())
	_ = term.Restore(syscall.Stdin, s.before) // it may have gone away
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, errDetached
	}
	s.modes.Watch(p)
	return os.Stdout.Write(p)
}

// tell is [warn] for a terminal in raw mode.
func (s *screen) tell(news string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		fmt.Fprintf(os.Stderr, "\r\nsublet: %s\r\n", oneLine(news))
	}
}

func (s *screen) Refused(refusal *api.Error) { s.tell(inOurWords.Replace(refusal.Message)) }

func (s *screen) Connected(socket *client.Terminal) {
	resize(context.Background(), socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket = socket
	s.changed.Broadcast()
}

// connection waits for one that is not the broken one.
func (s *screen) connection(broken *client.Terminal) *client.Terminal {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.socket == nil || s.socket == broken {
		s.changed.Wait()
	}
	return s.socket
}

func ownSize() (size api.TerminalSize) {
	size.Cols, size.Rows, _ = term.GetSize(syscall.Stdin) // zero is the server's default
	return size
}

func resize(ctx context.Context, socket *client.Terminal) {
	if size := ownSize(); size.Cols > 0 && size.Rows > 0 {
		_ = socket.Resize(ctx, size) // the next connection starts with it
	}
}

// forwardKeys returns when the user detaches or stdin ends.
// It reads on while there is no connection, so as to hear that.
func (s *screen) forwardKeys(ctx context.Context) {
	unsent, sent := make(chan []byte, maxUnsentReads), make(chan struct{})
	go func() {
		defer close(sent)
		for keys := range unsent {
			s.send(ctx, keys)
		}
	}()
	for buffer, reading := make([]byte, 32<<10), true; reading; {
		n, err := os.Stdin.Read(buffer)
		keys, detaches := buffer[:n], false
		if s.detachable {
			keys, _, detaches = bytes.Cut(keys, []byte{detachKey})
		}
		s.noteInterrupt(keys)
		if len(keys) > 0 {
			unsent <- bytes.Clone(keys)
		}
		reading = !detaches && err == nil
	}
	close(unsent)
	select {
	case <-sent:
	case <-time.After(lastKeysTimeout):
	}
}

// noteInterrupt takes neither Enter for typing, nor a sequence by which the terminal answers the program.
func (s *screen) noteInterrupt(keys []byte) {
	last := bytes.LastIndexByte(keys, interruptKey)
	if after := bytes.TrimSpace(keys[last+1:]); len(after) > 0 && after[0] != escapeKey {
		s.typedInterrupt.Store(false)
	} else if last >= 0 {
		s.typedInterrupt.Store(true)
	}
}

func (s *screen) send(ctx context.Context, keys []byte) {
	news := "the connection is lost, and being made again"
	if s.detachable {
		news += "; Ctrl-] leaves"
	}
	for socket := s.connection(nil); socket.Send(ctx, keys) != nil; socket = s.connection(socket) {
		s.tell(news)
	}
}

func (s *screen) forwardSizes(ctx context.Context) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	for range changes {
		resize(ctx, s.connection(nil))
	}
}
