package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// ListDrafts returns the project's drafts, with their unapplied work.
func (c *Client) ListDrafts(ctx context.Context, r api.ListDraftsRequest) (api.List[api.Draft], error) {
	return call[api.List[api.Draft]](ctx, c, "GET "+projectPath+"/drafts", r)
}

// Diff returns the start of what has changed in the draft that a sandbox has at /work.
func (c *Client) Diff(ctx context.Context, r api.DiffRequest) (api.Diff, error) {
	return call[api.Diff](ctx, c, "GET "+sandboxPath+"/diff", r)
}

// DiffDraft returns all of a draft's new commits and its patch. The caller closes it.
func (c *Client) DiffDraft(ctx context.Context, r api.DiffDraftRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+workspacesPath+"/{name}/diff", r)
}

// ApplyDraft merges a draft into its folder. It needs the admin's token, as the next three do.
// A conflict is no error, but in the result.
func (c *Client) ApplyDraft(ctx context.Context, r api.ApplyRequest) (api.Applied, error) {
	return call[api.Applied](ctx, c, "POST "+workspacesPath+"/{name}/apply", r)
}

// SyncDraft merges a folder's later changes into its draft. It is safe to repeat.
func (c *Client) SyncDraft(ctx context.Context, r api.InWorkspace) (api.Synced, error) {
	return repeat[api.Synced](ctx, c, "POST "+workspacesPath+"/{name}/sync", r)
}

// SyncDraftWith is [Client.SyncDraft] with a choice of what a conflict does.
func (c *Client) SyncDraftWith(ctx context.Context, r api.SyncRequest) (api.Synced, error) {
	return repeat[api.Synced](ctx, c, "POST "+workspacesPath+"/{name}/sync", r)
}

// DiscardChanges drops a draft's changes to some paths.
func (c *Client) DiscardChanges(ctx context.Context, r api.InDraft) (api.Merged, error) {
	return call[api.Merged](ctx, c, "POST "+workspacesPath+"/{name}/discard", r)
}

// UndoApply takes back the last apply to a folder.
func (c *Client) UndoApply(ctx context.Context, r api.UndoRequest) (api.Undone, error) {
	return call[api.Undone](ctx, c, "POST "+projectPath+"/undo", r)
}
