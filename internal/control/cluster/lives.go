package cluster

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A life ends when its node is seen to be down, which cuts off the calls that wait for it.
type life struct {
	context.Context
	end context.CancelFunc
	// beats is the node's heartbeat count at its last lookup. A down state with a lower count is stale.
	beats int64
}

func (p *Peer) whileUp(ctx context.Context) (_ context.Context, done func()) {
	m := p.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lives == nil {
		m.lives = map[string]*life{}
	}
	l := m.lives[p.Name]
	if l == nil {
		l = &life{}
		l.Context, l.end = context.WithCancel(context.Background())
		m.lives[p.Name] = l
	}
	l.beats = max(l.beats, p.Beats)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (m *Member) noteLives(nodes []store.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range nodes {
		if l := m.lives[n.Name]; l != nil && n.State == api.NodeDown && n.Beats >= l.beats {
			l.end()
			delete(m.lives, n.Name)
		}
	}
}
