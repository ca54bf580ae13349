package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SnapshotSandbox saves a sandbox's files, for others to start from. It is safe to repeat, by its idempotency key.
func (c *Client) SnapshotSandbox(ctx context.Context, r api.SnapshotRequest) (api.Snapshot, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Snapshot](ctx, c, "POST "+sandboxPath+"/snapshots", r)
}

// RollBackSandbox gives a sandbox the files and env of a snapshot, and returns a new snapshot of what it had.
// It is safe to repeat, by its idempotency key.
func (c *Client) RollBackSandbox(ctx context.Context, r api.RollbackRequest) (api.RolledBack, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.RolledBack](ctx, c, "POST "+sandboxPath+"/rollback", r)
}

// ListSnapshots returns a page of the project's snapshots.
func (c *Client) ListSnapshots(ctx context.Context, r api.ListSnapshotsRequest) (api.List[api.Snapshot], error) {
	return call[api.List[api.Snapshot]](ctx, c, "GET "+projectPath+"/snapshots", r)
}

// GetSnapshot returns a snapshot.
func (c *Client) GetSnapshot(ctx context.Context, r api.InSnapshot) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, "GET "+projectPath+"/snapshots/{snapshot_id}", r)
}

// DeleteSnapshot deletes a snapshot. What has started from it is unharmed.
func (c *Client) DeleteSnapshot(ctx context.Context, r api.InSnapshot) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, "DELETE "+projectPath+"/snapshots/{snapshot_id}", r)
}
