package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// RotateKey encrypts every secret under a new master key.
func (c *Client) RotateKey(ctx context.Context) (api.RotatedKey, error) {
	return call[api.RotatedKey](ctx, c, "POST /v1/server/rotate-key", struct{}{})
}

// Backup returns the database and the workspaces as a .tar.gz archive.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return download(ctx, c, "GET /v1/server/backup", struct{}{})
}

// Stop stops the server. Its sandboxes and jobs run on unless All is set.
func (c *Client) Stop(ctx context.Context, r api.StopRequest) (api.Stopped, error) {
	return call[api.Stopped](ctx, c, "POST /v1/server/stop", r)
}
