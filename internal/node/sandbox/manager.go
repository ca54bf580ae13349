// Package sandbox makes, adopts and closes the sandboxes of one machine. It knows nothing of leases, jobs or records.
//
// A [Sandbox] is a folder, an instance of a runtime, and the guest inside that. Its life is:
//
//	launch ──► spare ──► [Manager.Create] ──┐
//	                                        ├──► in use ──► [Sandbox.Close] ──► destroyed in the background
//	[Manager.Discover] ──► [Manager.Adopt] ─┘
//
// [Sandbox.Stop] keeps only the folder, and Create can start a sandbox in that again.
//
// A spare exits when its server does. Once its guest has a lease or a job, a sandbox outlives the server, and the next
// one discovers it. Each step of setting one up registers its undo, so one call of Close gives everything back.
package sandbox

import (
	"context"
	"os"

	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/state"
)

// A Config is what a manager works with.
type Config struct {
	State   state.Folder
	Runtime runtime.Runtime
	Monitor *capacity.Monitor
	Network *network.Service
	// Spares is how many sandboxes are kept ready for each spec in use.
	Spares int
}

// A Manager keeps the sandboxes of one state folder. It is safe for concurrent use.
type Manager struct {
	Config
	folder string // has a folder for each sandbox
	pool   *pool
	// discovered has an earlier server's sandboxes by name, until they are adopted. Only a server's start uses it.
	discovered map[string]*Sandbox
}

// Open returns a manager. Call [Manager.Discover] before the first launch, and [Manager.Close] afterwards.
func Open(config Config) (*Manager, error) {
	m := &Manager{Config: config, folder: config.State.Path(state.Sandboxes)}
	m.pool = newPool(m.launch, config.Spares)
	return m, os.MkdirAll(m.folder, 0o700)
}

// Close destroys the spares, and waits for the teardowns in progress. Sandboxes that are in use run on.
func (m *Manager) Close() { m.pool.close() }

// Warm starts to keep spares for a spec ahead of its first use, and one even when it is idle.
func (m *Manager) Warm(spec runtime.Spec) { m.pool.warm(spec) }

// DropSpares destroys the spares that run on an image, and makes no more.
func (m *Manager) DropSpares(of *image.Image) { m.pool.drop(of) }

// PoolStats returns the pool's counts.
func (m *Manager) PoolStats() PoolStats { return m.pool.stats() }

// CheckHealth reports why sandboxes cannot start, or nil if they can.
func (m *Manager) CheckHealth(ctx context.Context, spec runtime.Spec) error {
	return m.pool.check(ctx, spec)
}
