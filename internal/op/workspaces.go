package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	workspacesPath = projectPath + "/workspaces"
	workspacePath  = workspacesPath + "/{name}"
)

func workspaceOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_workspaces", Title: "List workspaces", Method: "GET", Path: workspacesPath,
			Description: "List the project's workspaces, newest first.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.Workspace], error) {
			return c.Workspaces.List(ctx, r.ProjectID, r.Page)
		}),

		declare(Operation{
			Name: "get_workspace", Title: "Get a workspace", Method: "GET", Path: workspacePath,
			Description: "Get one workspace.",
		}, func(ctx context.Context, c *Call, r api.InWorkspace) (api.Workspace, error) {
			return c.Workspaces.Get(ctx, r.ProjectID, r.Name)
		}),

		declare(Operation{
			Name: "create_workspace", Title: "Create a workspace", Method: "PUT", Path: workspacePath, Effect: Adjusts, Audit: api.KindWorkspaceCreate,
			Description: "Make an empty workspace, or get it if it exists. A job, a sandbox or an upload that names a new workspace makes it too. " +
				"With `path`, the admin makes a draft of a folder of the server's machine, or with `live` a workspace of the folder itself.",
		}, func(ctx context.Context, c *Call, r api.CreateWorkspaceRequest) (api.Workspace, error) {
			return c.Workspaces.Create(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "delete_workspace", Title: "Delete a workspace", Method: "DELETE", Path: workspacePath, Effect: Replaces,
			Description: "Delete a workspace and its files. It is refused while a sandbox, a job or a copy uses it. " +
				"One that is made of a folder of the host needs the admin, and the folder stays as it is. A draft with unapplied work needs `force`.",
		}, func(ctx context.Context, c *Call, r api.DeleteWorkspaceRequest) (api.Workspace, error) {
			return c.Workspaces.Delete(ctx, c.Caller, r)
		}),

		declareStream(Operation{
			Name: "download_workspace", Title: "Download from a workspace", Method: "GET", Path: workspacePath + "/archive", Produces: Tar, Audit: api.KindFileRead,
			Description: "Get a workspace, or a folder or file in it, as a tar archive. " + packDescription,
		}, func(ctx context.Context, c *Call, r api.DownloadWorkspaceRequest) error {
			return c.Provisioner.PackWorkspace(ctx, r, c.Stream)
		}),

		declare(Operation{
			Name: "upload_workspace", Title: "Upload to a workspace", Method: "PUT", Path: workspacePath + "/archive", Effect: Replaces, Consumes: Tar, Audit: api.KindFileWrite,
			Description: "Unpack files in a workspace, or in a folder of it. " + unpackDescription,
		}, func(ctx context.Context, c *Call, r api.WorkspaceArchiveRequest) (api.Unpacked, error) {
			return c.Provisioner.UnpackWorkspace(ctx, r, c.Stream)
		}),
	}
}
