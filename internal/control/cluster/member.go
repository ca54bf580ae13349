// Package cluster makes a server one of several that share a database.
//
// The database is the only arbiter. Each node counts up a heartbeat there, and a node
// that has itself had no gap declares down one whose count has stood still. What lives
// on a node stays there, and calls for it go to that [Peer].
//
// A nil [Member] is a single machine: it finds no peer, and is never draining.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/store"
)

// beatsToLose is how many beats a node has to miss.
const beatsToLose = 15

// A Member is this server's place in a cluster. Call [Member.Join], set Work, and then call [Member.Run].
type Member struct {
	Store *store.Store
	Mesh  *Mesh
	// Self has what does not change about the node.
	Self      store.Node
	LostAfter time.Duration
	// KeepPaused is how long the sandboxes that outlast a node wait for it.
	KeepPaused time.Duration
	// Capacity is how many sandboxes and jobs it takes before it sends work to others, or 0 for any number.
	Capacity int
	Work     Work

	draining, declaring atomic.Bool
	transfers           atomic.Int64

	// placing is held while room is reserved.
	placing  sync.Mutex
	reserved int

	// refreshing is held while memory catches up with the revision.
	refreshing sync.Mutex
	revision   int64

	mu    sync.Mutex
	lives map[string]*life // of the peers that have been called
}

// Work is what a node does, as its membership needs it.
type Work interface {
	// Load counts the sandboxes and jobs.
	Load() (running, waiting int)
	// Short reports whether the machine is below one of its floors.
	Short() bool
	// HasGVisor reports whether the machine can run sandboxes under gVisor.
	HasGVisor() bool
	// Refresh reads again what is held in memory. After an error it is called again.
	Refresh(context.Context) error
	// EndAll ends all that runs or waits to.
	EndAll(context.Context)
	// Review brings the node's shares of slots up to date.
	Review()
	// Reopen does so even for those that seem to be. After an error it is called again.
	Reopen(context.Context) error
}

// Join enters the cluster. A node that has been there takes up its old place.
func (m *Member) Join(ctx context.Context) error {
	err := m.join()
	if !errors.Is(err, store.ErrNameTaken) {
		return err
	}
	// It may be this node's former self, whose disk was lost, with nobody left to notice.
	other, err := m.Store.NodeNamed(ctx, m.Self.Name)
	slog.Info("another state folder has had this node's name; waiting to see whether that node is alive",
		"node", m.Self.Name)
	until := time.Now().Add(m.LostAfter)
	for now := other; err == nil && now.Beats == other.Beats && time.Now().Before(until); {
		time.Sleep(m.LostAfter / beatsToLose)
		now, err = m.Store.NodeNamed(ctx, m.Self.Name)
	}
	if err == nil {
		m.declareDown(other)
		err = m.join()
	}
	if errors.Is(err, store.ErrNameTaken) {
		err = fmt.Errorf("a node named %s is running already; give this one another name with --node-name", m.Self.Name)
	}
	return err
}

func (m *Member) join() error {
	self := m.Self
	self.State = api.NodeUp
	self.StartedAt = store.Now()
	return m.Store.Join(self, nodeEvent("join_cluster", self.Name))
}

func nodeEvent(operation, node string) api.Event {
	return api.Event{
		Kind:      api.KindAdminServer,
		Outcome:   api.OutcomeOK,
		Operation: operation,
		Arguments: map[string]string{"node": node},
	}
}

// KeepAlive beats while the node starts, until stop is called.
// It offers no room, and a start that fails at once makes no beat.
func (m *Member) KeepAlive(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	if m != nil {
		beating.Go(func() {
			for ticks := time.Tick(m.LostAfter / beatsToLose); ctx.Err() == nil; {
				select {
				case <-ticks:
					_, _ = m.Store.Beat(ctx, m.Self.Folder, store.Health{State: api.NodeUp}) // the start fails too
				case <-ctx.Done():
				}
			}
		})
	}
	return func() {
		cancel()
		beating.Wait()
	}
}

// Run beats until ctx ends, or returns why the node cannot go on.
func (m *Member) Run(ctx context.Context) error {
	// Slow work must not hold up the beats, or the node would be declared down for it.
	pulses := make(chan store.Pulse, 1)
	failed := make(chan error, 1)
	var gap atomic.Bool
	gap.Store(true)
	go func() { failed <- m.reconcile(ctx, pulses, &gap) }()
	var watch watcher
	ticks := time.Tick(m.LostAfter / beatsToLose)
	away := false
	for {
		pulse, err := m.Store.Beat(ctx, m.Self.Folder, m.health())
		switch {
		case err == nil:
			if away {
				slog.Info("the database answers again")
			}
			m.noteLives(pulse.Nodes)
			m.declareAllDown(watch.silent(pulse.Nodes, time.Now(), m.LostAfter))
			select {
			case pulses <- pulse:
			default:
			}
		case ctx.Err() == nil:
			if !away {
				slog.Error("cannot reach the database; new work is refused, and what runs goes on", "error", err)
			}
			watch = watcher{}
			gap.Store(true)
		}
		select {
		case <-ticks:
			away = err != nil
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Member) reconcile(ctx context.Context, pulses <-chan store.Pulse, gap *atomic.Bool) error {
	for {
		select {
		case pulse := <-pulses:
			rejoined, err := m.rejoinIfDown(ctx, pulse.Nodes)
			if err == nil {
				err = m.refreshTo(ctx, pulse.Revision)
			}
			if errors.Is(err, errExpelled) || errors.Is(err, store.ErrKeyChanged) {
				return err
			} else if err != nil && ctx.Err() == nil {
				slog.Error("cannot catch up with the cluster", "error", err)
			}
			if !gap.Swap(false) && !rejoined {
				m.Work.Review()
			} else if m.Work.Reopen(ctx) != nil {
				gap.Store(true)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

var errExpelled = errors.New("this node has been removed from its cluster, or another has taken its name; " +
	"its sandboxes have been ended")

// rejoinIfDown makes true what the others have declared: that all this node's work is lost.
func (m *Member) rejoinIfDown(ctx context.Context, nodes []store.Node) (rejoined bool, err error) {
	isSelf := func(n store.Node) bool { return n.Name == m.Self.Name && n.Folder == m.Self.Folder }
	if i := slices.IndexFunc(nodes, isSelf); i >= 0 && nodes[i].State != api.NodeDown {
		return false, nil
	}
	// The pulse may be from before the last time that it joined.
	self, err := m.Store.NodeNamed(ctx, m.Self.Name)
	if err != nil && !errors.Is(err, store.ErrNotFound) || isSelf(self) && self.State != api.NodeDown {
		return false, err
	}
	slog.Warn("this node was declared down while it was cut off; ending its sandboxes and jobs, which read as lost")
	m.Work.EndAll(ctx)
	if !isSelf(self) {
		return false, errExpelled
	}
	return true, m.join()
}

// Refresh returns when the node's memory has every change of administration so far.
func (m *Member) Refresh(ctx context.Context) error {
	if m == nil {
		return nil
	}
	revision, err := m.Store.Revision(ctx)
	if err != nil {
		return err
	}
	return m.refreshTo(ctx, revision)
}

func (m *Member) refreshTo(ctx context.Context, revision int64) (err error) {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	if revision != m.revision {
		err = m.Work.Refresh(ctx)
		if err == nil {
			m.revision = revision
		}
	}
	return err
}
