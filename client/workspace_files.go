package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

const workspaceFilesPath = workspacesPath + "/{name}/files"

// StatWorkspaceFile describes a file, a folder or a link of a workspace.
func (c *Client) StatWorkspaceFile(ctx context.Context, r api.AtWorkspacePath) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "GET "+workspaceFilesPath+"/stat", r)
}

// ListWorkspaceFolder describes what is in a folder of a workspace.
func (c *Client) ListWorkspaceFolder(ctx context.Context, r api.ListWorkspaceFolderRequest) (api.Listing, error) {
	return call[api.Listing](ctx, c, "GET "+workspaceFilesPath+"/list", r)
}

// DownloadWorkspaceFile returns the bytes of a file of a workspace. Close the result.
func (c *Client) DownloadWorkspaceFile(ctx context.Context, r api.DownloadWorkspaceFileRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+workspaceFilesPath+"/raw", r)
}

// UploadWorkspaceFile creates or replaces a file of a workspace.
func (c *Client) UploadWorkspaceFile(
	ctx context.Context, r api.UploadWorkspaceFileRequest, content io.Reader,
) (api.FileInfo, error) {
	return upload[api.FileInfo](ctx, c, "PUT "+workspaceFilesPath+"/raw", r, content)
}

// MakeWorkspaceFolder makes a folder in a workspace.
func (c *Client) MakeWorkspaceFolder(ctx context.Context, r api.MakeWorkspaceFolderRequest) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "POST "+workspaceFilesPath+"/mkdir", r)
}

// SetWorkspaceFileAccess changes the owner, the group or the permissions of a file or folder of a workspace.
func (c *Client) SetWorkspaceFileAccess(
	ctx context.Context, r api.SetWorkspaceFileAccessRequest,
) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "PATCH "+workspaceFilesPath, r)
}

// RemoveWorkspaceFile removes a file, a link, or a folder with all that is in it, from a workspace.
func (c *Client) RemoveWorkspaceFile(ctx context.Context, r api.AtWorkspacePath) (api.Removed, error) {
	return call[api.Removed](ctx, c, "DELETE "+workspaceFilesPath, r)
}
