package workspace

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// Files are a workspace's, as a snapshot takes them and a rollback puts them back.
type Files struct {
	store.SavedWork
	// Path is the folder, or a draft's whole home. Notes must be kept with a copy of that.
	Path  string
	Notes []byte
	// Shared says that several sandboxes have it, which may be changing it.
	Shared bool

	home *draft.Home
}

// WithFiles calls f with the files of a workspace that the caller holds, and that is no live folder.
// No apply or sync changes a draft meanwhile.
func (w *Service) WithFiles(ctx context.Context, record store.Workspace, f func(Files) error) error {
	k := key{record.Project, record.Name}
	files := Files{
		SavedWork: store.SavedWork{Name: record.Name, Folder: record.Folder},
		Path:      w.Trees.Path(k.tree()), Shared: w.activeUsers(k) > 1,
	}
	if !record.Draft {
		return f(files)
	}
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		return err
	}
	return opened.WithHome(func(home *draft.Home) error {
		files.Notes, files.home = home.Notes, home
		return f(files)
	})
}

// Replace calls restore to put the files of a snapshot, which has these notes, in their place.
func (f Files) Replace(notes []byte, restore func() error) error {
	if f.home == nil {
		return restore()
	}
	return f.home.Replace(notes, !f.Detached, restore)
}

// Flush returns when a workspace's files would survive a power cut. It leaves a live folder to the host.
func (w *Service) Flush(project, name string) error {
	if err := trees.Sync(w.Trees.Path(key{project, name}.tree())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Rest is [Service.Hold] for a sandbox that is on disk, and so neither sees nor changes the workspace.
func (w *Service) Rest(project, name string) (release func()) {
	k := key{project, name}
	unhold := w.hold(k, true)
	count := func(more int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.resting[k] += more; w.resting[k] == 0 {
			delete(w.resting, k)
		}
	}
	count(+1)
	return sync.OnceFunc(func() {
		count(-1)
		unhold()
	})
}

// IsActive reports whether anything that could change a workspace has it now.
func (w *Service) IsActive(record store.Workspace) bool {
	return w.activeUsers(key{record.Project, record.Name}) > 0
}

func (w *Service) activeUsers(k key) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.users[k] - w.resting[k]
}

// Reserve keeps anyone from starting to use a workspace until release is called.
// It refuses one that has more users than the caller's own.
func (w *Service) Reserve(project, name string, own int) (release func(), err error) {
	k := key{project, name}
	release = w.lock(k)
	if w.activeUsers(k) > own {
		release()
		return nil, api.Errorf(api.Conflict, "another sandbox, a job or a copy is using the workspace %s, "+
			"and a rollback would change its files; end that first, or pause it with keep: files", name)
	}
	return release, nil
}

// CopyDraft makes a disposable draft, which follows nothing, from a snapshot of one. fill puts its files in a folder.
func (w *Service) CopyDraft(
	ctx context.Context, project, name string, source store.Folder, notes []byte, fill func(home string) error,
) error {
	k := key{project, name}
	defer w.lock(k)()
	source.NoFollow, source.Temporary, source.Disposable = true, true, true
	// Only the admin gives a project a folder, so a snapshot must not keep one open.
	all, err := w.Store.AllWorkspaces(ctx)
	if err != nil {
		return err
	}
	source.Detached = !slices.ContainsFunc(all, func(other store.Workspace) bool {
		return other.Project == project && other.Path == source.Path && !other.Detached
	})
	record, err := w.addDraft(ctx, k, source, func(home string, identity draft.Identity) error {
		if err := fill(home); err != nil {
			return err
		}
		return w.Drafts.FinishCopy(home, identity, notes, !source.Detached)
	})
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.markTemporary(k, record)
	}
	return err
}

// KeepWork makes a disposable draft, which the caller holds, stay for as long as it has unapplied work.
func (w *Service) KeepWork(record store.Workspace) error {
	record.Disposable = false
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markTemporary(key{record.Project, record.Name}, record)
	return w.Store.UpdateWorkspace(record)
}
