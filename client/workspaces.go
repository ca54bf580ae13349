package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// CreateWorkspace makes an empty workspace unless it exists, which is safe to repeat. With the
// admin's token, it can make a draft of a folder of the server's machine, or a workspace of the folder itself.
func (c *Client) CreateWorkspace(ctx context.Context, r api.CreateWorkspaceRequest) (api.Workspace, error) {
	return exchange[api.Workspace](ctx, c, "PUT "+workspacesPath+"/{name}", r, nil, r.HostFolder == api.HostFolder{})
}

// ListWorkspaces returns a page of the project's workspaces.
func (c *Client) ListWorkspaces(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Workspace], error) {
	return call[api.List[api.Workspace]](ctx, c, "GET "+workspacesPath, r)
}

// GetWorkspace returns a workspace.
func (c *Client) GetWorkspace(ctx context.Context, r api.InWorkspace) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, "GET "+workspacesPath+"/{name}", r)
}

// DeleteWorkspace deletes a workspace that is not in use, and its files unless they are a live folder of the host.
// It refuses a draft with unapplied work.
func (c *Client) DeleteWorkspace(ctx context.Context, r api.InWorkspace) (api.Workspace, error) {
	return c.DeleteWorkspaceWith(ctx, api.DeleteWorkspaceRequest{InWorkspace: r})
}

// DeleteWorkspaceWith is [Client.DeleteWorkspace] with all its options.
func (c *Client) DeleteWorkspaceWith(ctx context.Context, r api.DeleteWorkspaceRequest) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, "DELETE "+workspacesPath+"/{name}", r)
}

// DownloadWorkspace is [Client.DownloadArchive] for a workspace.
func (c *Client) DownloadWorkspace(ctx context.Context, r api.WorkspaceArchiveRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+workspacesPath+"/{name}/archive", r)
}

// DownloadWorkspaceWith is [Client.DownloadArchiveWith] for a workspace.
func (c *Client) DownloadWorkspaceWith(ctx context.Context, r api.DownloadWorkspaceRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+workspacesPath+"/{name}/archive", r)
}

// UploadWorkspace is [Client.UploadArchive] for a workspace.
func (c *Client) UploadWorkspace(ctx context.Context, r api.WorkspaceArchiveRequest, archive io.Reader) (api.Unpacked, error) {
	return upload[api.Unpacked](ctx, c, "PUT "+workspacesPath+"/{name}/archive", r, archive)
}
