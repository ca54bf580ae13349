package store

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Node is the record of one server of a cluster.
type Node struct {
	Name string
	// Folder tells its state folder from any other.
	Folder       string
	URL, Version string
	Health
	// Beats grows for as long as it reaches the database.
	Beats     int64
	StartedAt time.Time
}

// Health is what a node says of itself at each beat.
type Health struct {
	State  api.NodeState
	Room   bool
	Load   int
	GVisor bool
}

var nodes = newTable("nodes",
	"name", "folder", "url", "version", "state", "room", "load", "beats", "started_at", "gvisor")

func (n *Node) fields() []any {
	return []any{
		&n.Name, &n.Folder, &n.URL, &n.Version, &n.State, &n.Room, &n.Load, &n.Beats, instant{&n.StartedAt}, &n.GVisor,
	}
}

// ErrNameTaken refuses a node whose name is that of one with another state folder, which is not down.
var ErrNameTaken = errors.New("another node has that name")

// Join records that this node is up. Joining counts as a heartbeat only if the node was down.
// Otherwise a node that fails at every start would never be declared down.
func (s *Store) Join(n Node, event api.Event) error {
	n.Name = s.node
	return s.commit(txOptions{}, []api.Event{event}, func(tx transaction) error {
		// A new folder has none of the old one's images, and can pull them again. Imports wait for the old one.
		forgetPulled := change{`DELETE FROM images WHERE NOT imported
			AND node IN (SELECT name FROM nodes WHERE name = $1 AND folder <> $2)`,
			[]any{n.Name, n.Folder}}
		if err := applyAll(tx, forgetPulled); err != nil {
			return err
		}
		return require(tx, change{nodes.insert + `ON CONFLICT (name) DO UPDATE SET
			folder = excluded.folder, url = excluded.url, version = excluded.version,
			state = excluded.state, room = excluded.room, load = excluded.load, started_at = excluded.started_at,
			gvisor = excluded.gvisor, beats = nodes.beats + CAST(nodes.state = 'down' AS INTEGER)
			WHERE nodes.folder = excluded.folder OR nodes.state = 'down'`, n.fields()}, ErrNameTaken)
	})
}

// A Pulse is what a node learns from a beat.
type Pulse struct {
	Nodes    []Node
	Revision int64
}

// Beat records that the node with a state folder is alive, unless it has been declared down.
// From a beat that fails to one that does not, all other calls are refused at once.
func (s *Store) Beat(ctx context.Context, folder string, h Health) (pulse Pulse, err error) {
	p, shared := s.database.(*postgres)
	if !shared {
		return pulse, errors.ErrUnsupported
	}
	on := runner{p.pulse}
	_, err = on.apply(change{
		`UPDATE nodes SET state = $3, room = $4, load = $5, gvisor = $6, beats = beats + 1
			WHERE name = $1 AND folder = $2 AND state <> 'down'`,
		[]any{s.node, folder, h.State, h.Room, h.Load, h.GVisor},
	})
	if err == nil {
		pulse.Nodes, err = all[Node](ctx, on, nodes.selectAll+"ORDER BY name")
	}
	if err == nil {
		pulse.Revision, err = value[int64](ctx, on, selectRevision)
	}
	p.away.Store(errors.Is(err, ErrUnreachable))
	return pulse, err
}

// Away reports whether the last beat has failed.
func (s *Store) Away() bool {
	p, shared := s.database.(*postgres)
	return shared && p.away.Load()
}

// Nodes returns every node, by name.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	return all[Node](ctx, s, nodes.selectAll+"ORDER BY name")
}

// NodeNamed returns one node.
func (s *Store) NodeNamed(ctx context.Context, name string) (Node, error) {
	return one[Node](ctx, s, nodes.selectAll+"WHERE name = $1", name)
}

// DeleteNode forgets a node that is down, with the workspaces, snapshots, images and sandboxes that were on it.
// It returns [ErrNotFound] for any other.
func (s *Store) DeleteNode(name string, event api.Event) error {
	changes := []change{{
		"UPDATE sandboxes SET state = 'failed', end_reason = 'lost', paused_at = NULL, ended_at = $2 WHERE " + liveOn,
		[]any{name, Now().UnixMicro()},
	}}
	tables := []string{
		"workspaces", "snapshots", "images", "built_images", "built_layers", "sealed", "backfilled_nodes",
	}
	for _, table := range tables {
		changes = append(changes, change{"DELETE FROM " + table + " WHERE node = $1", []any{name}})
	}
	return s.administerIf(func(tx transaction) error {
		return require(tx, change{"DELETE FROM nodes WHERE name = $1 AND state = 'down'", []any{name}}, ErrNotFound)
	}, event, changes...)
}
