package workspace

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/sublet-sh/sublet/api"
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
	// Env has defaults for the commands that work in it.
	Env map[string]string

	// A draft has the first, and a live folder the second.
	draft    *openDraft
	covers   *draft.CoverWatch
	detach   func()
	hostPath string
}

// CloseFiles is for when the sandbox has been given the folders.
func (a Attachment) CloseFiles() { draft.Mount{Detached: a.Folder.Mount, Keep: a.Folder.Keep}.Close() }

// Detach is for the sandbox's end.
func (a Attachment) Detach() {
	if a.detach != nil {
		a.detach()
	}
}

// KeepCovered has cover called whenever a live folder may show what it must hide. Call it once, before Refresh.
func (a Attachment) KeepCovered(cover func(context.Context, runtime.Covers) error) {
	if a.covers != nil {
		a.covers.Start(cover)
	}
}

// Refresh returns when a draft has the latest of the folder that it follows, or a live folder hides all that it must.
func (a Attachment) Refresh(ctx context.Context) (err error) {
	switch {
	case a.draft != nil:
		err = a.draft.Refresh(ctx)
	case a.covers != nil:
		err = ExplainFolder(api.Unavailable, "it", a.covers.Refresh(ctx))
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return api.Errorf(refusal.Code, "the sandbox cannot keep up with %s: %s", a.hostPath, refusal.Message)
	}
	return err
}

// watchCovers is for a live folder.
func (w *Service) watchCovers(a *Attachment, source store.Folder) {
	a.covers = w.Drafts.WatchCovers(rulesOf(source))
	a.detach = a.covers.Close
}

// folderOf returns where a workspace's files are.
func (w *Service) folderOf(record store.Workspace) runtime.Folder {
	home := w.Trees.Path(key{record.Project, record.Name}.tree())
	folder := runtime.Folder{Path: home}
	switch {
	case record.Draft:
		folder = runtime.Folder{Path: draft.FilesIn(home), ReadOnly: record.ReadOnly}
	case record.IsLive():
		folder = liveFolder(record.Folder)
	}
	// Absolute paths in its files then hold on both sides.
	if (record.Draft || record.ReadOnly) && image.CheckPlace(record.Path) == nil {
		folder.At = record.Path
	}
	return folder
}

// Attach readies a workspace for a new sandbox, which holds it.
func (w *Service) Attach(ctx context.Context, record store.Workspace) (a Attachment, err error) {
	a.Folder, a.hostPath = w.folderOf(record), record.Path
	if record.IsLive() {
		w.watchCovers(&a, record.Folder)
		if a.Folder.Covers, err = a.covers.First(ctx); err != nil {
			a.Detach()
		}
		return a, asUnmountable(err)
	}
	if !record.Draft {
		return a, nil
	}
	if a.draft, err = w.draftOf(ctx, record); err != nil {
		return a, err
	}
	a.History.ReadOnly, a.Env = true, a.draft.Env()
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
	a.Folder, a.hostPath = w.folderOf(record), record.Path
	if record.IsLive() {
		w.watchCovers(&a, record.Folder)
	}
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
