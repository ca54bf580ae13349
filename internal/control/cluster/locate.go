package cluster

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// Home returns the node of a thing, which may be this one or down, or nil if there is no such thing.
func (m *Member) Home(ctx context.Context, t store.Thing) (*Peer, error) {
	node, err := m.Store.Home(ctx, t)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil //nolint:nilnil // whoever looks for it next says so
	} else if err != nil {
		return nil, err
	}
	return &Peer{node, m}, nil
}

// Owner returns the node that should answer for a sandbox, a job or a snapshot, or nil if that is this one.
// For a node that is down, any answers from the records. The project may be empty, for any.
func (m *Member) Owner(ctx context.Context, project, id string) (*Peer, error) {
	if m == nil || Forwarded(ctx) || !store.IsID(id) {
		return nil, nil //nolint:nilnil // this node
	}
	home, err := m.Home(ctx, store.ThingWithID(project, id))
	if home == nil || home.IsSelf() || home.IsDown() {
		return nil, err
	}
	return home, nil
}

// peers returns the other nodes that are not down.
func (m *Member) peers(ctx context.Context) (peers []*Peer, err error) {
	if m == nil {
		return nil, nil
	}
	nodes, err := m.Store.Nodes(ctx)
	for _, node := range nodes {
		if p := (&Peer{node, m}); !p.IsSelf() && !p.IsDown() {
			peers = append(peers, p)
		}
	}
	return peers, err
}

// Absent refuses a call that needs something on a node that is down.
func Absent(what, node string) *api.Error {
	refusal := api.Errorf(api.Unavailable, `%s is on the node %s, which is down; try again when that is back. `+
		`If it is gone for good, an operator can give it up with "sublet node rm %[2]s"`, what, node)
	refusal.RetryAfter = 10
	return refusal
}
