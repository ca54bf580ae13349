package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// SnapshotSandbox copies a sandbox's files.
func (c *Client) SnapshotSandbox(ctx context.Context, r api.SnapshotRequest) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, "POST "+sandboxPath+"/snapshots", r)
}

// ListSnapshots lists snapshots.
func (c *Client) ListSnapshots(ctx context.Context, r api.ListSnapshotsRequest) (api.List[api.Snapshot], error) {
	return call[api.List[api.Snapshot]](ctx, c, "GET "+projectPath+"/snapshots", r)
}

// DeleteSnapshot deletes a snapshot.
func (c *Client) DeleteSnapshot(ctx context.Context, r api.InSnapshot) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, "DELETE "+projectPath+"/snapshots/{snapshot_id}", r)
}

// PullImage starts to pull an image.
func (c *Client) PullImage(ctx context.Context, r api.AwaitImageRequest) (api.Image, error) {
	return call[api.Image](ctx, c, "POST /v1/images", r)
}

// GetImage returns an image, or how far its pull has come.
func (c *Client) GetImage(ctx context.Context, r api.AwaitImageRequest) (api.Image, error) {
	return call[api.Image](ctx, c, "GET /v1/images/{image}", r)
}

// ImportImages adds the images of an archive.
func (c *Client) ImportImages(ctx context.Context, r api.ImportImageRequest, archive io.Reader) (api.List[api.Image], error) {
	return upload[api.List[api.Image]](ctx, c, "PUT /v1/images", r, archive)
}

// ListImages lists images.
func (c *Client) ListImages(ctx context.Context, r api.Page) (api.List[api.Image], error) {
	return call[api.List[api.Image]](ctx, c, "GET /v1/images", r)
}

// DeleteImage deletes an image.
func (c *Client) DeleteImage(ctx context.Context, r api.InImage) (api.Image, error) {
	return call[api.Image](ctx, c, "DELETE /v1/images/{image}", r)
}
