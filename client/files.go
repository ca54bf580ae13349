package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// ReadFile returns a part of a file, with secrets masked. For all its bytes, use [Client.DownloadFile].
func (c *Client) ReadFile(ctx context.Context, r api.ReadFileRequest) (api.FileContent, error) {
	return call[api.FileContent](ctx, c, "GET "+filesPath, r)
}

// WriteFile creates or replaces a file, and makes its parent folders. It is safe to repeat.
func (c *Client) WriteFile(ctx context.Context, r api.WriteFileRequest) (api.FileInfo, error) {
	return repeat[api.FileInfo](ctx, c, "PUT "+filesPath, r)
}

// EditFile replaces exact text in a file.
func (c *Client) EditFile(ctx context.Context, r api.EditFileRequest) (api.Edited, error) {
	return call[api.Edited](ctx, c, "PATCH "+filesPath, r)
}

// StatFile describes a file, a folder or a link.
func (c *Client) StatFile(ctx context.Context, r api.AtPath) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "GET "+filesPath+"/stat", r)
}

// ListFolder describes what is in a folder.
func (c *Client) ListFolder(ctx context.Context, r api.ListFolderRequest) (api.Listing, error) {
	return call[api.Listing](ctx, c, "GET "+filesPath+"/list", r)
}

// MakeFolder makes a folder and its parents, unless it exists. It is safe to repeat.
func (c *Client) MakeFolder(ctx context.Context, r api.AtPath) (api.MadeFolder, error) {
	return repeat[api.MadeFolder](ctx, c, "POST "+filesPath+"/mkdir", r)
}

// MoveFile gives a file or a folder another path.
func (c *Client) MoveFile(ctx context.Context, r api.MoveRequest) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "POST "+filesPath+"/move", r)
}

// RemoveFile removes a file, a link, or a folder with all that is in it. It is safe to repeat.
func (c *Client) RemoveFile(ctx context.Context, r api.AtPath) (api.Removed, error) {
	return repeat[api.Removed](ctx, c, "DELETE "+filesPath, r)
}

// DownloadFile returns the bytes of a file.
func (c *Client) DownloadFile(ctx context.Context, r api.DownloadFileRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+filesPath+"/raw", r)
}

// UploadFile creates or replaces a file, once all its content has arrived.
func (c *Client) UploadFile(ctx context.Context, r api.UploadFileRequest, content io.Reader) (api.FileInfo, error) {
	return upload[api.FileInfo](ctx, c, "PUT "+filesPath+"/raw", r, content)
}

// DownloadArchive returns a folder or a file as a tar archive. Untrusted code has chosen
// its names and links, so unpack it through an [os.Root].
func (c *Client) DownloadArchive(ctx context.Context, r api.AtPath) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+sandboxPath+"/archive", r)
}

// DownloadArchiveWith is [Client.DownloadArchive] with a choice of what to do if the path is a link.
func (c *Client) DownloadArchiveWith(ctx context.Context, r api.DownloadArchiveRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+sandboxPath+"/archive", r)
}

// UploadArchive unpacks an uncompressed tar archive in a folder: all of it, or none.
func (c *Client) UploadArchive(ctx context.Context, r api.AtPath, archive io.Reader) (api.Unpacked, error) {
	return upload[api.Unpacked](ctx, c, "PUT "+sandboxPath+"/archive", r, archive)
}
