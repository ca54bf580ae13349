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
