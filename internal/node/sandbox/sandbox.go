package sandbox

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// haltTimeout is short, since no other folder may be measured meanwhile.
const haltTimeout = 10 * time.Second

// A Sandbox is one isolated guest. It is safe for concurrent use.
type Sandbox struct {
	// Name is that of its folder, by which a later server adopts it.
	Name  string
	Guest *guestclient.Client
	// Link is nil for a sandbox that has no controller.
	Link *network.Link

	manager          *Manager
	folder           string
	instance         runtime.Instance
	ids              ids.Range
	adopted, stopped bool
	// work is where /work leads, if it is a link.
	work string

	undoMu sync.Mutex
	undo   []func()
	// ownsFolder is false once the folder is being deleted, or while it is another Sandbox's.
	ownsFolder bool
}

// OnClose adds a step to [Sandbox.Close], which takes the steps in reverse order. Call it before Close.
func (s *Sandbox) OnClose(undo func()) {
	s.undoMu.Lock()
	defer s.undoMu.Unlock()
	s.undo = append(s.undo, undo)
}

// Close gives back all that the sandbox has taken. Its processes are killed and its files deleted in the background.
// It is safe to repeat.
func (s *Sandbox) Close() {
	s.undoMu.Lock()
	defer s.undoMu.Unlock()
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.undo = nil
	if s.ownsFolder {
		s.ownsFolder = false
		s.manager.pool.discard(s)
	}
}

// destroy kills the sandbox and deletes its files.
// After an error the folder stays, so that the next server tries again.
func (s *Sandbox) destroy() error {
	if err := s.instance.Destroy(); err != nil {
		return err
	}
	return os.RemoveAll(s.folder)
}

// Alive reports whether the guest still runs.
func (s *Sandbox) Alive() bool { return s.Guest.Alive() }

// Adopted reports whether the sandbox has files from before: an earlier server started it, or it was restarted.
func (s *Sandbox) Adopted() bool { return s.adopted }

// Features returns what the runtime has given the sandbox.
func (s *Sandbox) Features() runtime.Features { return s.instance.Features() }

// IDs returns the host ids of the sandbox's files. An earlier server may have chosen others than this one would.
func (s *Sandbox) IDs() ids.Range { return s.ids }

// Path returns the place for a file that must last as long as the sandbox, and out of its sight.
func (s *Sandbox) Path(file string) string { return filepath.Join(s.folder, file) }

// Shutdown ends every process of the sandbox, once their logs are complete. It kills a guest that does not answer.
func (s *Sandbox) Shutdown() {
	if s.Alive() && s.Guest.Shutdown() != nil {
		_ = s.instance.Kill() // the teardown tries again, and reports
	}
}

// Halt kills every process for having passed a limit. The sandbox lives on, unless its guest does not answer.
func (s *Sandbox) Halt(limit api.Limit) {
	ctx, cancel := context.WithTimeout(context.Background(), haltTimeout)
	defer cancel()
	if err := s.Guest.Halt(ctx, limit); err != nil && s.Alive() {
		slog.Warn("a sandbox does not stop writing, and is ended", "folder", s.Name, "error", err)
		s.Shutdown()
	}
}

// InNetwork calls f on a thread whose new sockets belong to the sandbox's network.
func (s *Sandbox) InNetwork(f func() error) error { return s.unlessGone(s.instance.InNetwork(f)) }

// unlessGone replaces an error that only comes of the guest's exit.
func (s *Sandbox) unlessGone(err error) error {
	if err != nil && !s.Alive() && !s.stopped {
		return guestclient.ErrGone
	}
	return err
}

// CloseIfUnused reports whether the guest vouches that it has run no command and never will.
// It waits for a slow guest until ctx ends.
func (s *Sandbox) CloseIfUnused(ctx context.Context) bool {
	s.Guest.CloseIfUnused(ctx)
	return strings.HasPrefix(s.Output(), guestapi.Unused)
}

// Output returns the start of what the runtime and the guest have printed.
func (s *Sandbox) Output() string {
	if s.folder == "" {
		return ""
	}
	file, err := os.Open(s.Path(logFile))
	if err != nil {
		return ""
	}
	defer file.Close()
	output, _ := io.ReadAll(io.LimitReader(file, 2048))
	return strings.TrimLeft(string(output), "\n")
}
