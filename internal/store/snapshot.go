package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Snapshot is the record of a copy of a sandbox's files.
type Snapshot struct {
	ID, Project, Node string
	Name, Sandbox     string
	// Beneath is what its layer lies on.
	Beneath Origin
	Work    SavedWork
	// Isolation is that of the sandbox, and Memory says that it has the sandbox's processes too.
	Isolation api.Isolation
	Memory    bool
	Bytes     int64
	Deleted   bool
	CreatedBy string
	CreatedAt time.Time
}

// Origin returns that of a sandbox which starts from the snapshot.
func (n *Snapshot) Origin() Origin {
	return Origin{Image: n.Beneath.Image, Layer: n.Beneath.Layer, Snapshot: n.ID}
}

// SavedWork is the workspace that a snapshot has a copy of. It is zero for a /work that was scratch or read-only.
type SavedWork struct {
	Name string `json:"name,omitempty"`
	Folder
}

var snapshots = newTable("snapshots",
	"id", "project_id", "node", "name", "sandbox_id", "image", "layer", "parent_id",
	"size_bytes", "deleted", "created_by", "created_at", "workspace", "isolation", "memory")

func (n *Snapshot) fields() []any {
	return []any{
		&n.ID, &n.Project, &n.Node, &n.Name, &n.Sandbox, &n.Beneath.Image, &n.Beneath.Layer, &n.Beneath.Snapshot,
		&n.Bytes, &n.Deleted, &n.CreatedBy, instant{&n.CreatedAt}, asJSON(&n.Work), &n.Isolation, &n.Memory,
	}
}

func (n *Snapshot) key() string { return n.ID }

// CreateSnapshot durably stores a new snapshot of this node, if fits accepts the tally of the project's others.
func (s *Store) CreateSnapshot(n Snapshot, key Key, event api.Event, fits func(others Tally) error) error {
	n.Node = s.node
	options := txOptions{durable: true, lock: "snapshots " + n.Project}
	return s.commit(options, []api.Event{event}, func(tx transaction) error {
		others, err := one[Tally](context.Background(), tx, tallyKept, n.Project)
		if err == nil {
			err = fits(others)
		}
		if err == nil {
			err = key.claim(tx, n.ID)
		}
		if err != nil {
			return err
		}
		return applyAll(tx, change{snapshots.insert, n.fields()})
	})
}

// SetSnapshotBytes corrects the size of a snapshot.
func (s *Store) SetSnapshotBytes(id string, bytes int64) error {
	return s.write(nil, change{"UPDATE snapshots SET size_bytes = $2 WHERE id = $1", []any{id, bytes}})
}

// ForgetMemory deletes the key of a sandbox's or a snapshot's memory image, and takes the image's bytes off a snapshot's.
func (s *Store) ForgetMemory(owner string, bytes int64) error {
	return s.write(nil,
		change{"DELETE FROM sealed WHERE owner = $1 AND kind = $2", []any{owner, SealedMemory}},
		change{"UPDATE snapshots SET memory = FALSE, size_bytes = size_bytes - $2 WHERE id = $1 AND memory", []any{owner, bytes}})
}

// HideSnapshot marks a snapshot as deleted.
func (s *Store) HideSnapshot(id string, event api.Event) error {
	return s.writeDurably(event, change{"UPDATE snapshots SET deleted = TRUE WHERE id = $1", []any{id}})
}

// DeleteSnapshot forgets a snapshot, its masks and its env.
func (s *Store) DeleteSnapshot(id string) error {
	return s.write(nil, change{"DELETE FROM snapshots WHERE id = $1", []any{id}}, deleteSealed(id))
}

// FindSnapshot returns a project's snapshot of that id, or else its newest of that name.
func (s *Store) FindSnapshot(ctx context.Context, project, idOrName string) (Snapshot, error) {
	return one[Snapshot](ctx, s, snapshots.selectAll+findSnapshot, project, idOrName)
}

const findSnapshot = `WHERE project_id = $1 AND NOT deleted AND (id = $2 OR name = $2)
	ORDER BY id = $2 DESC, id DESC LIMIT 1`

// SnapshotByID returns a snapshot, even a deleted one.
func (s *Store) SnapshotByID(ctx context.Context, id string) (Snapshot, error) {
	return one[Snapshot](ctx, s, snapshots.selectAll+"WHERE id = $1", id)
}

// Snapshots lists a project's snapshots.
func (s *Store) Snapshots(ctx context.Context, r api.ListSnapshotsRequest) (api.List[Snapshot], error) {
	keep := func(n Snapshot) bool {
		return (r.SandboxID == "" || n.Sandbox == r.SandboxID) && (r.Name == "" || r.Name == n.Name || r.Name == n.ID)
	}
	return page(ctx, s, r.Page, keep, snapshots.selectAll+"WHERE project_id = $1 AND NOT deleted", r.ProjectID)
}

// AllSnapshots returns this node's snapshots, the deleted ones too, newest first.
func (s *Store) AllSnapshots(ctx context.Context) ([]Snapshot, error) {
	return all[Snapshot](ctx, s, snapshots.selectAll+"WHERE node = $1 ORDER BY id DESC", s.node)
}

// A Tally counts what takes a project's disk: snapshots, and sandboxes that are named or on disk.
// Its bytes have the layers of the project's builds too.
type Tally struct{ Count, Bytes int64 }

func (t *Tally) fields() []any { return []any{&t.Count, &t.Bytes} }

// TallyKept counts those of a project, with the deleted snapshots that still take disk.
func (s *Store) TallyKept(ctx context.Context, project string) (Tally, error) {
	return one[Tally](ctx, s, tallyKept, project)
}

const tallyKept = `SELECT CAST(COALESCE(SUM(counts), 0) AS BIGINT), CAST(COALESCE(SUM(size_bytes), 0) AS BIGINT) FROM (
	SELECT 1 AS counts, size_bytes FROM snapshots WHERE project_id = $1 UNION ALL
	SELECT 0, size_bytes FROM built_layers WHERE project_id = $1 UNION ALL
	SELECT 1, kept_bytes FROM sandboxes WHERE project_id = $1 AND ended_at IS NULL AND (name <> '' OR on_disk)) AS kept`
