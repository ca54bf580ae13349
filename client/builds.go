package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

const (
	buildsPath       = projectPath + "/builds"
	projectImagePath = projectPath + "/images/{image}"
)

// BuildImage starts a job that carries out a Dockerfile. Follow it with [Client.FollowJob].
// It is safe to repeat, by its idempotency key.
func (c *Client) BuildImage(ctx context.Context, r api.BuildImageRequest) (api.Job, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Job](ctx, c, "POST "+buildsPath, r)
}

// PutBuildContext stores the files of a tar archive, for builds to copy from.
func (c *Client) PutBuildContext(ctx context.Context, r api.InBuildContext, tar io.Reader) (api.BuildContext, error) {
	return upload[api.BuildContext](ctx, c, "PUT "+buildsPath+"/contexts/{key}", r, tar)
}

// GetBuildContext fails with [api.NotFound] unless the project has a build context with the key.
func (c *Client) GetBuildContext(ctx context.Context, r api.InBuildContext) (api.BuildContext, error) {
	return call[api.BuildContext](ctx, c, "GET "+buildsPath+"/contexts/{key}", r)
}

// ClearBuildCache forgets a project's cached steps, cache mounts and build contexts. It is safe to repeat.
func (c *Client) ClearBuildCache(ctx context.Context, r api.InProject) (api.ClearedCache, error) {
	return repeat[api.ClearedCache](ctx, c, "DELETE "+buildsPath+"/cache", r)
}

// ListProjectImages returns a page of the images that a project has built.
func (c *Client) ListProjectImages(ctx context.Context, r api.ListProjectImagesRequest) (api.List[api.Image], error) {
	return call[api.List[api.Image]](ctx, c, "GET "+projectPath+"/images", r)
}

// GetProjectImage returns one of them.
func (c *Client) GetProjectImage(ctx context.Context, r api.InProjectImage) (api.Image, error) {
	return call[api.Image](ctx, c, "GET "+projectImagePath, r)
}

// TagProjectImage gives one of them more names. It is safe to repeat.
func (c *Client) TagProjectImage(ctx context.Context, r api.TagImageRequest) (api.Image, error) {
	return repeat[api.Image](ctx, c, "POST "+projectImagePath+"/tags", r)
}

// DeleteProjectImage takes a name from one of them. What has started from it is unharmed.
func (c *Client) DeleteProjectImage(ctx context.Context, r api.InProjectImage) (api.Image, error) {
	return call[api.Image](ctx, c, "DELETE "+projectImagePath, r)
}

// ExportProjectImage returns one of them as an OCI archive. Close it afterwards.
func (c *Client) ExportProjectImage(ctx context.Context, r api.InProjectImage) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+projectImagePath+"/archive", r)
}
