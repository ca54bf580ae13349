package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	snapshotsPath = projectPath + "/snapshots"
	imagesPath    = "/v1/images"
)

func snapshotOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_snapshots", Title: "List snapshots", Method: "GET", Path: snapshotsPath,
			Description: "List the project's snapshots, newest first.",
		}, func(ctx context.Context, c *Call, r api.ListSnapshotsRequest) (api.List[api.Snapshot], error) {
			return c.Catalog.Snapshots(ctx, r)
		}),

		declare(Operation{
			Name: "get_snapshot", Title: "Get a snapshot", Method: "GET", Path: snapshotsPath + "/{snapshot_id}", Description: "Get one snapshot.",
		}, func(ctx context.Context, c *Call, r api.InSnapshot) (api.Snapshot, error) {
			return c.Catalog.Snapshot(ctx, r.ProjectID, r.SnapshotID)
		}),

		declare(Operation{
			Name: "delete_snapshot", Title: "Delete a snapshot", Method: "DELETE", Path: snapshotsPath + "/{snapshot_id}", Effect: Replaces,
			Description: "Delete a snapshot. Sandboxes and later snapshots that started from it are unharmed, and its disk is free once they are gone.",
		}, func(ctx context.Context, c *Call, r api.InSnapshot) (api.Snapshot, error) {
			return c.Catalog.DeleteSnapshot(ctx, c.Caller, r.ProjectID, r.SnapshotID)
		}),
	}
}

func imageOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "pull_image", Title: "Pull an image", Method: "POST", Path: imagesPath, Effect: Adjusts,
			Description: "Pull an image from its registry, or the newest of its tag if the machine has one already. If it is not `ready` by the reply, follow it by getting it.",
		}, func(ctx context.Context, c *Call, r api.AwaitImageRequest) (api.Image, error) {
			return c.Catalog.Pull(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "import_images", Title: "Import images", Method: "PUT", Path: imagesPath, Effect: Replaces, Consumes: Tar,
			Description: "Add the images in what `docker save` writes, or in an OCI archive. Either may be compressed.",
		}, func(_ context.Context, c *Call, r api.ImportImageRequest) (api.List[api.Image], error) {
			return c.Catalog.Import(c.Caller, r, c.Stream)
		}),

		declare(Operation{
			Name: "list_images", Title: "List images", Method: "GET", Path: imagesPath, Description: "List the machine's images, newest first.",
		}, func(ctx context.Context, c *Call, r api.Page) (api.List[api.Image], error) {
			return c.Catalog.Images(ctx, r)
		}),

		declare(Operation{
			Name: "get_image", Title: "Get an image", Method: "GET", Path: imagesPath + "/{image}",
			Description: "Get one image, or how far its pull has come. Write a `/` in its name as `%2F`.",
		}, func(ctx context.Context, c *Call, r api.AwaitImageRequest) (api.Image, error) {
			return c.Catalog.Image(ctx, r)
		}),

		declareStream(Operation{
			Name: "export_image", Title: "Export an image", Method: "GET", Path: imagesPath + "/{image}/archive",
			Produces: Tar, Audit: api.KindImageExport, Description: exportDescription,
		}, func(ctx context.Context, c *Call, r api.InImage) error {
			return c.Catalog.Export(ctx, r.Image, c.Stream)
		}),

		declare(Operation{
			Name: "delete_image", Title: "Delete an image", Method: "DELETE", Path: imagesPath + "/{image}", Effect: Replaces,
			Description: "Delete an image. Sandboxes and snapshots that started from it are unharmed, and its disk is free once they are gone.",
		}, func(ctx context.Context, c *Call, r api.InImage) (api.Image, error) {
			return c.Catalog.DeleteImage(ctx, c.Caller, r.Image)
		}),
	}
}
