package cluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

func (m *Member) health() store.Health {
	hasGVisor := m.Work.HasGVisor()
	m.placing.Lock()
	defer m.placing.Unlock()
	running, _ := m.Work.Load()
	if m.draining.Load() {
		return store.Health{State: api.NodeDraining, Load: running, GVisor: hasGVisor}
	}
	return store.Health{State: api.NodeUp, Room: m.hasRoom(), Load: running, GVisor: hasGVisor}
}

func (m *Member) hasRoom() bool {
	if m.draining.Load() || m.Work.Short() {
		return false
	} else if m.Capacity == 0 {
		return true // with no need to go through every project's line
	}
	running, waiting := m.Work.Load()
	return running+waiting+m.reserved < m.Capacity
}

// A reservation stands in for a call's new work until that has asked for a slot,
// so that a burst cannot overfill a node.
type reservation struct{ with *Member }

type reservationKey struct{}

// Placing returns the context for a call that may reserve room. End it with [Unreserve].
func Placing(ctx context.Context) context.Context {
	return context.WithValue(ctx, reservationKey{}, &reservation{})
}

// Reserve keeps room on this node for a call's new work, and reports whether there was any.
func (m *Member) Reserve(ctx context.Context) bool {
	m.placing.Lock()
	defer m.placing.Unlock()
	if !m.hasRoom() {
		return false
	}
	if r, placing := ctx.Value(reservationKey{}).(*reservation); placing && r.with == nil {
		r.with = m
		m.reserved++
	}
	return true
}

// Unreserve gives up the room that a call has reserved, if any.
func Unreserve(ctx context.Context) {
	if r, placing := ctx.Value(reservationKey{}).(*reservation); placing && r.with != nil {
		r.with.placing.Lock()
		defer r.with.placing.Unlock()
		r.with.reserved--
		r.with = nil
	}
}

// WithRoom returns the other nodes that had room at their last beats: the least loaded first, and equals in any order.
func (m *Member) WithRoom(ctx context.Context) ([]*Peer, error) {
	return m.leastLoaded(ctx, func(p *Peer) bool { return p.Room })
}

// WithGVisor returns the other nodes that take new work under gVisor, in that order, even those that had no room.
func (m *Member) WithGVisor(ctx context.Context) ([]*Peer, error) {
	return m.leastLoaded(ctx, func(p *Peer) bool { return p.GVisor && p.State == api.NodeUp })
}

// OnOtherVersions returns the live nodes whose version of Sublet is not this one's.
func (m *Member) OnOtherVersions(ctx context.Context) ([]*Peer, error) {
	return m.leastLoaded(ctx, func(p *Peer) bool { return !p.IsDown() && p.Version != m.Self.Version })
}

func (m *Member) leastLoaded(ctx context.Context, fits func(*Peer) bool) ([]*Peer, error) {
	peers, err := m.peers(ctx)
	peers = slices.DeleteFunc(peers, func(p *Peer) bool { return !fits(p) })
	rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
	slices.SortStableFunc(peers, func(a, b *Peer) int { return cmp.Compare(a.Load, b.Load) })
	return peers, err
}
