package workspace

import (
	"context"
	"log/slog"
	"sync"

	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/store"
)

// An Attachment is a workspace as one sandbox gets it.
type Attachment struct {
	Folder runtime.Folder
	// History is a second folder, which only a draft has.
	History runtime.Folder

	draft  *openDraft
	detach func()
}

// CloseFiles is for when the sandbox has been given the folders.
func (a Attachment) CloseFiles() { draft.Mount{Detached: a.Folder.Mount, Keep: a.Folder.Keep}.Close() }

// Detach is for the sandbox's end.
func (a Attachment) Detach() {
	if a.detach != nil {
		a.detach()
	}
}

// Refresh returns when a draft has the latest of the folder that it follows.
func (a Attachment) Refresh(ctx context.Context) error {
	if a.draft == nil {
		return nil
	}
	return a.draft.Refresh(ctx)
}

// folderOf returns where a workspace's files are.
func (w *Service) folderOf(record store.Workspace) runtime.Folder {
	home := w.Trees.Path(key{record.Project, record.Name}.tree())
	switch {
	case record.Draft:
		folder := runtime.Folder{Path: draft.FilesIn(home), ReadOnly: record.ReadOnly}
		// Absolute paths in its files then hold on both sides.
		if image.CheckPlace(record.Path) == nil {
			folder.At = record.Path
		}
		return folder
	case record.IsLive():
		return liveFolder(record.Folder)
	}
	return runtime.Folder{Path: home}
}

// Attach readies a workspace for a new sandbox, which holds it.
func (w *Service) Attach(ctx context.Context, record store.Workspace) (a Attachment, err error) {
	a.Folder = w.folderOf(record)
	if record.IsLive() {
		covers, err := w.coversOf(ctx, record.Folder)
		a.Folder.Hidden, a.Folder.Replaced = covers.Hidden, covers.Replaced
		return a, err
	}
	if !record.Draft {
		return a, nil
	}
	if a.draft, err = w.draftOf(ctx, record); err != nil {
		return a, err
	}
	a.History.ReadOnly = true
	a.History.Path, a.History.At = a.draft.History()
	var alone bool
	alone, a.detach = a.draft.attach(!record.NoFollow)
	mount, err := a.draft.Mount(ctx, alone, !record.NoFollow)
	a.Folder.Mount, a.Folder.Keep = mount.Detached, mount.Keep
	if err == nil {
		err = a.draft.Refresh(ctx)
	}
	if err != nil {
		a.CloseFiles()
		a.Detach()
	}
	return a, err
}

// Reattach is [Service.Attach] for a sandbox of an earlier server, which has its folders already.
func (w *Service) Reattach(ctx context.Context, record store.Workspace) (a Attachment) {
	a.Folder = w.folderOf(record)
	if !record.Draft {
		return a
	}
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		slog.Error("cannot open the draft of a sandbox", "draft", record.Name, "error", err)
		return a
	}
	a.draft = opened
	_, a.detach = opened.attach(!record.NoFollow)
	return a
}

// An openDraft follows its folder, if it is to, for as long as any sandbox has it.
type openDraft struct {
	*draft.Draft
	project string

	mu        sync.Mutex
	sandboxes int
}

func (d *openDraft) attach(follows bool) (alone bool, detach func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sandboxes++
	if follows {
		d.Follow()
	}
	return d.sandboxes == 1, sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.sandboxes--; d.sandboxes == 0 {
			d.Unfollow()
			go d.Settle(context.Background()) //nolint:errcheck // the next look at the draft does it too, and reports
		}
	})
}
