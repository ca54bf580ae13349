package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const workspaceFilesPath = workspacePath + "/files"

// These need no sandbox of the caller's. A workspace that is made of a folder of the host takes none of them.
func workspaceFileOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "stat_workspace_file", Title: "Describe a workspace's file",
			Method: "GET", Path: workspaceFilesPath + "/stat",
			Description: "Describe a file, a folder or a link of a workspace.",
		}, func(ctx context.Context, c *Call, r api.AtWorkspacePath) (api.FileInfo, error) {
			return c.Provisioner.StatInWorkspace(ctx, r)
		}),

		declare(Operation{
			Name: "list_workspace_folder", Title: "List a workspace's folder",
			Method: "GET", Path: workspaceFilesPath + "/list", Audit: api.KindFileRead,
			Description: "Describe what is in a folder of a workspace, up to 100,000 entries. " +
				"Links below it are not followed.",
		}, func(ctx context.Context, c *Call, r api.ListWorkspaceFolderRequest) (api.Listing, error) {
			return c.Provisioner.ListInWorkspace(ctx, r)
		}),

		declareStream(Operation{
			Name: "download_workspace_file", Title: "Download a workspace's file",
			Method: "GET", Path: workspaceFilesPath + "/raw", Produces: Bytes, Audit: api.KindFileRead,
			Description: "Get the bytes of a regular file of a workspace, which are masked only if you ask.",
		}, func(ctx context.Context, c *Call, r api.DownloadWorkspaceFileRequest) error {
			return c.Provisioner.DownloadFromWorkspace(ctx, r, c.Stream)
		}),

		declare(Operation{
			Name: "upload_workspace_file", Title: "Upload a workspace's file",
			Method: "PUT", Path: workspaceFilesPath + "/raw",
			Effect: Replaces, Consumes: Bytes, Audit: api.KindFileWrite,
			Description: "Create or replace a file of a workspace with the bytes of the body, making its parent " +
				"folders. Nothing changes until the whole body has arrived.",
		}, func(ctx context.Context, c *Call, r api.UploadWorkspaceFileRequest) (api.FileInfo, error) {
			return c.Provisioner.UploadToWorkspace(ctx, r, c.Stream, c.Defaults.RefuseMarks)
		}),

		declare(Operation{
			Name: "make_workspace_folder", Title: "Make a workspace's folder",
			Method: "POST", Path: workspaceFilesPath + "/mkdir", Effect: Adjusts, Audit: api.KindFileWrite,
			Description: "Make a folder in a workspace.",
		}, func(ctx context.Context, c *Call, r api.MakeWorkspaceFolderRequest) (api.FileInfo, error) {
			return c.Provisioner.MakeFolderInWorkspace(ctx, r)
		}),

		declare(Operation{
			Name: "set_workspace_file_access", Title: "Change a workspace's file's owner or mode",
			Method: "PATCH", Path: workspaceFilesPath, Effect: Adjusts, Audit: api.KindFileWrite,
			Description: "Change the owner, the group or the permissions of a file or folder of a workspace.",
		}, func(ctx context.Context, c *Call, r api.SetWorkspaceFileAccessRequest) (api.FileInfo, error) {
			return c.Provisioner.SetAccessInWorkspace(ctx, r)
		}),

		declare(Operation{
			Name: "remove_workspace_file", Title: "Remove a workspace's file",
			Method: "DELETE", Path: workspaceFilesPath, Effect: Replaces, Audit: api.KindFileWrite,
			Description: "Remove a file, a link, or a folder with all that is in it, from a workspace. " +
				"It is safe to repeat.",
		}, func(ctx context.Context, c *Call, r api.AtWorkspacePath) (api.Removed, error) {
			return c.Provisioner.RemoveFromWorkspace(ctx, r)
		}),
	}
}
