package catalog

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// Chain returns a snapshot and all those beneath it.
func (c *Catalog) Chain(ctx context.Context, id string) (chain []store.Snapshot, err error) {
	for id != "" {
		record, err := c.Store.SnapshotByID(ctx, id)
		if err != nil {
			return nil, err
		}
		chain = append(chain, record)
		id = record.Beneath.Snapshot
	}
	return chain, nil
}

// Env returns the env of a sandbox or a snapshot, with its secrets as references. It is nil if that has none,
// as with no id. The error can be [vault.ErrReset].
func (c *Catalog) Env(ctx context.Context, project, id string) (env map[string]string, err error) {
	if id == "" {
		return env, nil
	}
	encoded, err := c.Vault.Unseal(ctx, store.EnvOf(project, id))
	if errors.Is(err, store.ErrNotFound) {
		return env, nil
	} else if err != nil {
		return nil, err
	}
	return env, json.Unmarshal(encoded, &env)
}

// EnvOn returns a call's variables on top of those of its origin. A reset of the vault has left a snapshot none.
func (c *Catalog) EnvOn(
	ctx context.Context, project string, origin store.Origin, env map[string]string,
) (map[string]string, error) {
	saved, err := c.Env(ctx, project, origin.Snapshot)
	if err != nil && !errors.Is(err, vault.ErrReset) {
		return nil, err
	}
	return admission.Beneath(saved, env), nil
}

// Hold returns one of a project's snapshots on this node, whose files stay until release is called.
func (c *Catalog) Hold(ctx context.Context, project, idOrName string) (_ store.Snapshot, release func(), err error) {
	record, err := c.findSnapshot(ctx, project, idOrName)
	if err != nil {
		return record, nil, err
	} else if record.Node != c.Store.Node() {
		return record, nil, api.Errorf(api.Conflict,
			"the snapshot is on the node %s and the sandbox on %s, and neither can move", record.Node, c.Store.Node())
	}
	release = c.pin(record.ID)
	if _, err := c.findSnapshot(ctx, project, record.ID); err != nil { // it may have gone meanwhile
		release()
		return record, nil, err
	}
	return record, release, nil
}

func (c *Catalog) findSnapshot(ctx context.Context, project, idOrName string) (store.Snapshot, error) {
	record, err := c.Store.FindSnapshot(ctx, project, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"the project has no snapshot with that snapshot_id or name; executor_sandbox shows its newest snapshots")
	}
	return record, err
}

func (c *Catalog) chosenSnapshot(ctx context.Context, project string, choice Choice) (store.Snapshot, error) {
	if choice.Temporary {
		return c.Store.SnapshotByID(ctx, choice.Snapshot)
	}
	return c.findSnapshot(ctx, project, choice.Snapshot)
}

// Snapshot returns one of a project's snapshots.
func (c *Catalog) Snapshot(ctx context.Context, project, idOrName string) (api.Snapshot, error) {
	record, err := c.findSnapshot(ctx, project, idOrName)
	return showSnapshot(record), err
}

// Snapshots lists a project's snapshots.
func (c *Catalog) Snapshots(ctx context.Context, r api.ListSnapshotsRequest) (api.List[api.Snapshot], error) {
	records, err := c.Store.Snapshots(ctx, r)
	return store.Show(records, showSnapshot), err
}

// DeleteSnapshot takes a snapshot away. Its files go when no later snapshot and no sandbox lies on them.
func (c *Catalog) DeleteSnapshot(
	ctx context.Context, caller project.Caller, project, idOrName string,
) (api.Snapshot, error) {
	record, err := c.findSnapshot(ctx, project, idOrName)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer c.wake()
	return showSnapshot(record), c.Store.HideSnapshot(record.ID, caller.Event(api.KindSnapshotDelete))
}

func showSnapshot(r store.Snapshot) api.Snapshot {
	return api.Snapshot{
		SnapshotID: r.ID, Name: r.Name, SizeBytes: r.Bytes, SandboxID: r.Sandbox, Workspace: r.Work.Name,
		Image: r.Beneath.Image, Isolation: r.Isolation, Memory: r.Memory, CreatedBy: r.CreatedBy, CreatedAt: r.CreatedAt,
	}
}
