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

// Backup returns all that the server keeps as a .tar.gz archive.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return download(ctx, c, "GET /v1/server/backup", struct{}{})
}

// StopServer stops the server. Its sandboxes and jobs run on unless All is set.
func (c *Client) StopServer(ctx context.Context, r api.StopRequest) (api.Stopped, error) {
	return call[api.Stopped](ctx, c, "POST /v1/server/stop", r)
}

// Metrics returns the server's metrics, in Prometheus's format.
func (c *Client) Metrics(ctx context.Context) (io.ReadCloser, error) {
	return download(ctx, c, "GET /metrics", struct{}{})
}

// ListNodes returns the nodes of the server's cluster.
func (c *Client) ListNodes(ctx context.Context) (api.List[api.Node], error) {
	return call[api.List[api.Node]](ctx, c, "GET /v1/nodes", struct{}{})
}

// DeleteNode gives up a node that is down, with the workspaces, snapshots and images that were on it.
func (c *Client) DeleteNode(ctx context.Context, r api.InNode) (api.Node, error) {
	return call[api.Node](ctx, c, "DELETE /v1/nodes/{name}", r)
}
