package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	buildsPath        = projectPath + "/builds"
	buildContextPath  = buildsPath + "/contexts/{key}"
	projectImagesPath = projectPath + "/images"
	projectImagePath  = projectImagesPath + "/{image}"

	slashAdvice       = " Write a `/` in its name as `%2F`."
	exportDescription = "Get an image as an OCI archive, which `docker load`, Podman and `import_images` take. " +
		"One that was built `FROM host` cannot be exported." + slashAdvice
)

func buildOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "build_image", Title: "Build an image", Method: "POST", Path: buildsPath,
			Effect: Runs, RESTOnly: true,
			Description: "Start a job that carries out a Dockerfile. Follow and cancel it like any job: " +
				"its output is the progress, and it exits with 0 once the project has the image. " +
				"Otherwise `detail` says what has failed. It consumes one `executor.run`, " +
				"with a network one `network.egress`, and one `secrets.use` for each secret.",
		}, func(ctx context.Context, c *Call, r api.BuildImageRequest) (api.Job, error) {
			return c.Jobs.Build(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "put_build_context", Title: "Upload a build context", Method: "PUT", Path: buildContextPath,
			Effect: Replaces, Consumes: Tar, RESTOnly: true, Audit: api.KindBuildContextPut,
			Description: "Store the files that builds are to copy from, as a tar archive, which may be compressed. " +
				"They are part of the project's build cache.",
		}, func(ctx context.Context, c *Call, r api.InBuildContext) (api.BuildContext, error) {
			body := c.Monitor.Guard(nil, "", c.Stream)
			defer body.Close()
			return c.Catalog.PutContext(ctx, c.Caller, r.Key, body)
		}),

		declare(Operation{
			Name: "get_build_context", Title: "Find a build context", Method: "GET", Path: buildContextPath,
			RESTOnly:    true,
			Description: "Learn whether the project has a build context already, which counts as a use of it.",
		}, func(ctx context.Context, c *Call, r api.InBuildContext) (api.BuildContext, error) {
			return c.Catalog.Context(ctx, c.Caller, r.Key)
		}),
	}
}

// builtImageOperations change what a project's later work starts from, or give it away.
func builtImageOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "clear_build_cache", Title: "Clear the build cache", Method: "DELETE", Path: buildsPath + "/cache",
			Effect:      Replaces,
			Description: "Forget the project's cached steps, cache mounts and build contexts. Its images are unharmed.",
		}, func(ctx context.Context, c *Call, r api.InProject) (api.ClearedCache, error) {
			return c.Catalog.ClearBuildCache(ctx, c.Caller, r.ProjectID)
		}),

		declare(Operation{
			Name: "tag_project_image", Title: "Name a project's image", Method: "POST",
			Path:   projectImagePath + "/tags",
			Effect: Replaces, Description: "Give more names to an image that the project has built." + slashAdvice,
		}, func(ctx context.Context, c *Call, r api.TagImageRequest) (api.Image, error) {
			return c.Catalog.TagBuilt(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "delete_project_image", Title: "Delete a project's image", Method: "DELETE", Path: projectImagePath,
			Effect: Replaces,
			Description: "Take a name from an image that the project has built. " +
				"Sandboxes and snapshots that started from it are unharmed." + slashAdvice,
		}, func(ctx context.Context, c *Call, r api.InProjectImage) (api.Image, error) {
			return c.Catalog.DeleteBuilt(ctx, c.Caller, r)
		}),

		declareStream(Operation{
			Name: "export_project_image", Title: "Export a project's image", Method: "GET",
			Path: projectImagePath + "/archive", Produces: Tar, Audit: api.KindImageExport,
			Description: exportDescription,
		}, func(ctx context.Context, c *Call, r api.InProjectImage) error {
			return c.Catalog.ExportBuilt(ctx, r, c.Stream)
		}),
	}
}

func builtImageLists() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_project_images", Title: "List a project's images", Method: "GET", Path: projectImagesPath,
			Description: "List the images that the project has built, newest first, with one entry for each name.",
		}, func(ctx context.Context, c *Call, r api.ListProjectImagesRequest) (api.List[api.Image], error) {
			return c.Catalog.BuiltImages(ctx, r)
		}),

		declare(Operation{
			Name: "get_project_image", Title: "Get a project's image", Method: "GET", Path: projectImagePath,
			Description: "Get one image that the project has built." + slashAdvice,
		}, func(ctx context.Context, c *Call, r api.InProjectImage) (api.Image, error) {
			return c.Catalog.BuiltImage(ctx, r)
		}),
	}
}
