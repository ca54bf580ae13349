package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// greetingWait is how long a starting server waits for the answers of all guests, which it greets in parallel.
const greetingWait = 2 * time.Second

// Discover greets the guests that earlier servers left. A guest is alive for as long as it has its socket open,
// whether or not it answers. Call [Manager.Adopt] for each sandbox that is wanted, and then [Manager.DiscardOrphans].
func (m *Manager) Discover(ctx context.Context) error {
	entries, err := os.ReadDir(m.folder)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingWait)
	defer cancel()
	m.discovered = map[string]*Sandbox{}
	budget := &guestclient.RecoveryBudget{}
	var greetings sync.WaitGroup
	for _, entry := range entries {
		s := &Sandbox{Name: entry.Name(), manager: m, folder: filepath.Join(m.folder, entry.Name()), adopted: true}
		m.discovered[s.Name] = s
		greetings.Go(func() { s.reattach(ctx, budget) })
	}
	greetings.Wait()
	return nil
}

func (s *Sandbox) reattach(ctx context.Context, budget *guestclient.RecoveryBudget) {
	saved, _ := readState(s.folder) // without it, the guest counts as one that cannot be talked to
	s.ids, _ = ids.ParseRange(saved.IDs)
	s.work = saved.Work
	s.Guest = guestclient.New(s.folder, saved.Protocol)
	s.instance = s.manager.Runtime.Load(s.folder, saved.Runtime)
	s.instance.FinishDying()
	s.Guest.Reattach(ctx, budget)
}

// Discovered returns an earlier server's sandbox that has not been adopted.
// If nothing is left of it, the result has a guest that has exited.
func (m *Manager) Discovered(name string) *Sandbox {
	if s := m.discovered[name]; s != nil {
		return s
	}
	return &Sandbox{Name: name, Guest: guestclient.Exited(), manager: m, instance: missing{}, adopted: true}
}

// Adopt is [Manager.Create] for a sandbox that [Manager.Discovered] would return, and whose files may take diskMB.
func (m *Manager) Adopt(ctx context.Context, name string, diskMB int, c Claim) *Sandbox {
	s := m.Discovered(name)
	if m.discovered[name] != nil {
		delete(m.discovered, name)
		s.ownsFolder = true
	}
	if s.Alive() {
		s.watchDisk(diskMB, s.foldersOf(c))
	}
	s.Link = m.Network.Adopt(ctx, s.forLink(c), c.Controller, c.Reach)
	s.OnClose(s.Link.Close)
	return s
}

// DiscardOrphans destroys the discovered sandboxes that were not adopted.
func (m *Manager) DiscardOrphans() {
	for _, s := range m.discovered {
		m.pool.discard(s)
	}
	m.discovered = nil
}
