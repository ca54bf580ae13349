package op

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

func diffOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_diff", Title: "Show what has changed", Method: "GET", Path: sandboxPath + "/diff", Audit: api.KindFileRead,
			Brief: "Show what has changed in /work as a patch: since a snapshot, or else from the user's folder, if " +
				"/work is a draft of one.",
			Description: "Show what has changed in /work, as a patch of the files that git does not ignore: since snapshot_id, or else since its draft of the user's folder was made or last applied, with the new commits. " +
				"Use it to check your work. With neither, use rent_exec with git diff. It changes nothing.",
		}, diffSandbox),
	}
}

func draftOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_drafts", Title: "List drafts", Method: "GET", Path: projectPath + "/drafts",
			Description: "List the workspaces that are drafts of a folder of the host, with their unapplied work. In a cluster, a node lists its own.",
		}, func(ctx context.Context, c *Call, r api.ListDraftsRequest) (api.List[api.Draft], error) {
			return c.Workspaces.ListDrafts(ctx, r)
		}),

		declareStream(Operation{
			Name: "diff_draft", Title: "Get a draft's changes", Method: "GET", Path: workspacePath + "/diff", Produces: Bytes, Audit: api.KindFileRead,
			Description: "Get a draft's new commits, and a patch in git's format of the files that git does not ignore. Secrets are masked.",
		}, func(ctx context.Context, c *Call, r api.DiffDraftRequest) error {
			return c.Workspaces.Diff(ctx, r, c.Provisioner.Masks, c.Stream)
		}),
	}
}

func applyOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "apply_draft", Title: "Apply a draft", Method: "POST", Path: workspacePath + "/apply", Effect: Replaces, Audit: api.KindDraftApply,
			Description: "Merge a draft's files and commits into its folder, three ways. With `conflicts` in the result, nothing has changed.",
		}, func(ctx context.Context, c *Call, r api.ApplyRequest) (api.Applied, error) {
			return c.Workspaces.Apply(ctx, r)
		}),

		declare(Operation{
			Name: "sync_draft", Title: "Sync a draft", Method: "POST", Path: workspacePath + "/sync", Effect: Adjusts, Audit: api.KindDraftSync,
			Description: "Merge the folder's later changes into a draft. The folder wins a conflict, and the draft's version is saved beside the file.",
		}, func(ctx context.Context, c *Call, r api.SyncRequest) (api.Synced, error) {
			return c.Workspaces.Sync(ctx, r)
		}),

		declare(Operation{
			Name: "discard_changes", Title: "Discard a draft's changes", Method: "POST", Path: workspacePath + "/discard", Effect: Replaces, Audit: api.KindDraftDiscard,
			Description: "Drop a draft's changes to the files in `paths`. Its commits stay.",
		}, func(ctx context.Context, c *Call, r api.InDraft) (api.Merged, error) {
			return c.Workspaces.Discard(ctx, r)
		}),

		declare(Operation{
			Name: "undo_apply", Title: "Undo an apply", Method: "POST", Path: projectPath + "/undo", Effect: Alters, Audit: api.KindDraftUndo,
			Description: "Take back the last apply to a folder, within a week, and return its changes to a draft. It is refused if that would destroy later work.",
		}, func(ctx context.Context, c *Call, r api.UndoRequest) (api.Undone, error) {
			return c.Workspaces.Undo(ctx, r)
		}),
	}
}

func diffSandbox(ctx context.Context, c *Call, r api.DiffRequest) (_ api.Diff, err error) {
	out := &boundedBuffer{limit: r.MaxBytes}
	if r.SnapshotID != "" {
		err = c.Sandboxes.Diff(ctx, c.Project, r, out)
	} else {
		err = diffDraftOf(ctx, c, r, out)
	}
	if err != nil && !out.isFull() {
		return api.Diff{}, err
	}
	patch, _ := text.Encode(out.kept.Bytes()[:text.Cut(out.kept.Bytes(), r.MaxBytes)], "")
	return api.Diff{Diff: patch, More: out.isFull()}, nil
}

func diffDraftOf(ctx context.Context, c *Call, r api.DiffRequest, out io.Writer) error {
	sandbox, err := c.Sandboxes.Get(ctx, c.Project, r.SandboxID)
	if err != nil {
		return err
	}
	if sandbox.Workspace == "" {
		return api.Errorf(api.Conflict, "the sandbox's /work is no draft of a folder, so it has nothing to differ from; pass a snapshot_id")
	}
	request := api.DiffDraftRequest{Stat: r.Stat}
	request.ProjectID, request.Name = c.Project, sandbox.Workspace
	if r.Path != "" {
		request.Paths = []string{r.Path}
	}
	return c.Workspaces.Diff(ctx, request, c.Provisioner.Masks, out)
}

// A boundedBuffer fails once it has more than its limit, which stops the writer.
type boundedBuffer struct {
	kept  bytes.Buffer
	limit int
}

func (b *boundedBuffer) isFull() bool { return b.kept.Len() > b.limit }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.isFull() {
		return 0, errors.New("the reply is full")
	}
	return b.kept.Write(p)
}
