package store

import (
	"context"
	"strings"
)

// A Thing is something that lives on one node.
type Thing struct {
	// nodes is a query for that node.
	nodes string
	args  []any
}

// ThingWithID is a sandbox, a job or a snapshot, of the given project unless that is empty.
func ThingWithID(project, id string) Thing {
	table := "sandboxes"
	if strings.HasPrefix(id, JobPrefix) {
		table = "jobs"
	} else if strings.HasPrefix(id, SnapshotPrefix) {
		table = "snapshots"
	}
	return Thing{"SELECT node FROM " + table + " WHERE id = $1 AND $2 IN (project_id, '')", []any{id, project}}
}

// WorkspaceNamed is one of a project's workspaces.
func WorkspaceNamed(project, name string) Thing {
	return Thing{"SELECT node FROM workspaces WHERE project_id = $1 AND name = $2", []any{project, name}}
}

// SnapshotNamed is the snapshot that [Store.FindSnapshot] finds.
func SnapshotNamed(project, idOrName string) Thing {
	return Thing{"SELECT node FROM snapshots " + findSnapshot, []any{project, idOrName}}
}

// BuiltImageNamed is one of a project's images.
func BuiltImageNamed(project, name string) Thing {
	return Thing{"SELECT node FROM built_images WHERE project_id = $1 AND name = $2", []any{project, name}}
}

// BuildCacheOf is what a project's builds have left, on the node that takes new work and has used it last.
func BuildCacheOf(project string) Thing {
	return Thing{`SELECT node FROM built_layers JOIN nodes ON nodes.name = node
		WHERE project_id = $1 AND state = 'up' ORDER BY used_at DESC, node LIMIT 1`, []any{project}}
}

// ImportNamed is an imported image, on this node if it has any image of that name.
func (s *Store) ImportNamed(name string) Thing {
	return Thing{`SELECT node FROM images JOIN nodes ON nodes.name = node
		WHERE images.name = $1 AND (imported OR node = $2)
		ORDER BY node = $2 DESC, room DESC, state = 'down', load LIMIT 1`, []any{name, s.node}}
}

// Home returns the node on which a thing lives.
func (s *Store) Home(ctx context.Context, t Thing) (Node, error) {
	return one[Node](ctx, s, nodes.selectAll+"WHERE name = ("+t.nodes+")", t.args...)
}

// HomesOfWorkspaces returns the nodes that have any of a project's workspaces.
func (s *Store) HomesOfWorkspaces(ctx context.Context, project string) ([]Node, error) {
	return all[Node](ctx, s,
		nodes.selectAll+"WHERE name IN (SELECT node FROM workspaces WHERE project_id = $1)", project)
}

type owner struct{ sandbox, project string }

func (o *owner) fields() []any { return []any{&o.sandbox, &o.project} }

// LiveSandboxesElsewhere returns, by project, the ids of the other nodes' live sandboxes.
func (s *Store) LiveSandboxesElsewhere(ctx context.Context) (map[string][]string, error) {
	ids := map[string][]string{}
	return ids, scan(ctx, s, func(o owner) bool {
		ids[o.project] = append(ids[o.project], o.sandbox)
		return true
	}, "SELECT id, project_id FROM sandboxes WHERE ended_at IS NULL AND node <> $1", s.node)
}
