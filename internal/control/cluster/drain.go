package cluster

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

var errDraining = &api.Error{
	Code: api.Unavailable,
	Message: "the node that would have to run this is about to stop, and takes no new work; " +
		"try again when it is back",
	RetryAfter: 5,
}

// CheckNotDraining refuses new work on a node that is about to stop.
func (m *Member) CheckNotDraining() error {
	if m != nil && m.draining.Load() {
		return errDraining
	}
	return nil
}

// Transferring makes a drain wait until done is called.
func (m *Member) Transferring() (done func()) {
	m.transfers.Add(1)
	return func() { m.transfers.Add(-1) }
}

func (m *Member) idle() bool {
	running, waiting := m.Work.Load()
	return running+waiting == 0
}

// Drain stops the taking of new work, and returns when the rest has ended or ctx does.
func (m *Member) Drain(ctx context.Context) {
	m.draining.Store(true)
	_, _ = m.Store.Beat(ctx, m.Self.Folder, m.health()) // or else the next beat says so
	for ticks := time.Tick(100 * time.Millisecond); (!m.idle() || m.transfers.Load() > 0) && ctx.Err() == nil; {
		<-ticks
	}
}

// Leave declares the node down, unless it has work that its next start can adopt.
// Call it after the last beat and the last call.
func (m *Member) Leave(ctx context.Context) {
	if self, err := m.Store.NodeNamed(ctx, m.Self.Name); err == nil && self.Folder == m.Self.Folder && m.idle() {
		m.Store.Flush()
		m.Store.RetryNow()
		m.declareDown(self)
	}
}
