package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// PullImage starts to pull an image. Until that is Ready, follow it with [Client.GetImage]. It is safe to repeat.
func (c *Client) PullImage(ctx context.Context, r api.AwaitImageRequest) (api.Image, error) {
	return repeat[api.Image](ctx, c, "POST /v1/images", r)
}

// GetImage returns an image, or how far its pull has come.
func (c *Client) GetImage(ctx context.Context, r api.AwaitImageRequest) (api.Image, error) {
	return call[api.Image](ctx, c, "GET /v1/images/{image}", r)
}

// ImportImages adds the images in an OCI archive, or in what "docker save" writes.
func (c *Client) ImportImages(ctx context.Context, r api.ImportImageRequest, archive io.Reader) (api.List[api.Image], error) {
	return upload[api.List[api.Image]](ctx, c, "PUT /v1/images", r, archive)
}

// ListImages returns a page of the machine's images.
func (c *Client) ListImages(ctx context.Context, r api.Page) (api.List[api.Image], error) {
	return call[api.List[api.Image]](ctx, c, "GET /v1/images", r)
}

// DeleteImage deletes an image. What has started from it is unharmed.
func (c *Client) DeleteImage(ctx context.Context, r api.InImage) (api.Image, error) {
	return call[api.Image](ctx, c, "DELETE /v1/images/{image}", r)
}

// ExportImage returns one of the machine's images as an OCI archive. Close it afterwards.
func (c *Client) ExportImage(ctx context.Context, r api.InImage) (io.ReadCloser, error) {
	return download(ctx, c, "GET /v1/images/{image}/archive", r)
}
