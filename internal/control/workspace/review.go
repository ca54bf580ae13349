package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"path"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/store"
)

// PathsIn returns paths as relative to a workspace's top. An absolute one is as a sandbox or the host has it.
func PathsIn(record store.Workspace, given []string) (paths []string, err error) {
	for _, name := range given {
		name = path.Clean(name)
		for _, top := range []string{cmp.Or(record.Path, guestapi.WorkDir), guestapi.WorkDir} {
			if rest, found := strings.CutPrefix(name+"/", top+"/"); found {
				name = path.Clean(rest)
				break
			}
		}
		if !filepath.IsLocal(name) || strings.ContainsRune(name, 0) {
			return nil, api.Errorf(api.InvalidArgument, "the path %.256q is not in the folder at /work", name)
		}
		paths = append(paths, name)
	}
	return paths, nil
}

// A Masker knows which secrets a workspace's files may have.
type Masker interface {
	Of(context.Context, store.Workspace) (*mask.Set, error)
}

// Diff writes what has changed in a draft, with its secrets masked.
func (w *Service) Diff(ctx context.Context, r api.DiffDraftRequest, masker Masker, out io.Writer) error {
	return w.withDraft(ctx, r.InWorkspace, func(record store.Workspace, d *draft.Draft) error {
		paths, err := PathsIn(record, r.Paths)
		if err != nil {
			return err
		}
		masked := &mask.Writer{Out: out, Load: func() (*mask.Set, error) { return masker.Of(ctx, record) }}
		// No mask would find a secret in the encoded form of a binary file.
		binary := func() bool { return r.Binary && masked.HasNoSecrets() }
		options := draft.DiffOptions{Paths: paths, Stat: r.Stat, Commits: r.Commits, Binary: binary}
		return masked.Finish(d.Diff(ctx, options, masked))
	})
}

// Apply merges a draft into its folder. A temporary draft then goes, unless it has work left or is in use.
func (w *Service) Apply(ctx context.Context, r api.ApplyRequest) (applied api.Applied, err error) {
	var id string
	err = w.withDraft(ctx, r.InWorkspace, func(record store.Workspace, d *draft.Draft) error {
		paths, err := PathsIn(record, r.Paths)
		if err := errors.Join(err, checkGitUser(r.GitUser)); err != nil {
			return err
		}
		id = record.ID
		options := draft.ApplyOptions{Paths: paths, Branch: r.Branch, Ignored: r.Ignored, GitUser: r.GitUser}
		applied, err = d.Apply(ctx, options)
		return err
	})
	if err == nil && applied.Conflicts == nil {
		applied.Removed = w.dropNow(ctx, key{r.ProjectID, r.Name}, id)
	}
	return applied, err
}

// dropNow reports whether a draft is gone, once it has had its chance as a temporary one.
func (w *Service) dropNow(ctx context.Context, k key, id string) bool {
	w.mu.Lock()
	if t, found := w.temporary[k]; found {
		t.used, t.timesPassed = true, true
		w.temporary[k] = t
	}
	w.mu.Unlock()
	w.hold(k, false)()
	w.awaitDrops(ctx, k.project)
	record, err := w.Store.Workspace(ctx, k.project, k.name)
	return errors.Is(err, store.ErrNotFound) || err == nil && record.ID != id
}

// Sync merges a folder's later changes into its draft.
func (w *Service) Sync(ctx context.Context, r api.SyncRequest) (synced api.Synced, err error) {
	err = w.withDraft(ctx, r.InWorkspace, func(_ store.Workspace, d *draft.Draft) (err error) {
		if r.IfClean {
			synced, err = d.SyncIfClean(ctx)
		} else {
			synced, err = d.Sync(ctx)
		}
		return err
	})
	return synced, err
}

// Discard drops a draft's changes to some paths.
func (w *Service) Discard(ctx context.Context, r api.InDraft) (dropped api.Merged, err error) {
	if len(r.Paths) == 0 {
		return dropped, api.Errorf(api.InvalidArgument, `paths is missing; give "." for all files, or delete the draft`)
	}
	var id string
	err = w.withDraft(ctx, r.InWorkspace, func(record store.Workspace, d *draft.Draft) error {
		paths, err := PathsIn(record, r.Paths)
		if err == nil {
			id = record.ID
			dropped, err = d.Discard(ctx, paths)
		}
		return err
	})
	if err == nil {
		w.dropNow(ctx, key{r.ProjectID, r.Name}, id)
	}
	return dropped, err
}

// Undo takes back the last apply to a folder, and returns its changes to a draft.
func (w *Service) Undo(ctx context.Context, r api.UndoRequest) (undone api.Undone, err error) {
	folder, err := filepath.EvalSymlinks(r.Path)
	if err != nil || !filepath.IsAbs(r.Path) {
		return undone, api.Errorf(api.InvalidArgument,
			"path must be the absolute path of a folder on the server's machine")
	}
	if err := checkGitUser(r.GitUser); err != nil {
		return undone, err
	}
	last, err := w.Drafts.LastApply(ctx, folder, r.GitUser)
	if err != nil {
		return undone, err
	}
	if last.Finished != nil {
		return *last.Finished, nil
	}
	defer w.Hold(r.ProjectID, last.DraftName)()
	origin, fits := w.originOf(ctx, r.ProjectID, last)
	if fits {
		return origin.Undo(ctx, last, nil)
	}
	at, release, err := w.draftForUndo(ctx, r.ProjectID, last)
	if err != nil {
		return undone, err
	}
	defer release()
	err = w.withDraft(ctx, at, func(_ store.Workspace, d *draft.Draft) (err error) {
		undone, err = d.Undo(ctx, last, origin)
		return err
	})
	return undone, err
}

// originOf returns the draft that an apply came from, or nil, and whether it still has all that apply's changes.
// It passes over one with no name that follows, since an agent's next command would apply them again.
func (w *Service) originOf(ctx context.Context, project string, last draft.LastApply) (origin *draft.Draft, fits bool) {
	at := api.InWorkspace{InProject: api.InProject{ProjectID: project}, Name: last.DraftName}
	err := w.withDraft(ctx, at, func(record store.Workspace, d *draft.Draft) (err error) {
		if record.ID == last.DraftID && (record.NoFollow || !strings.HasPrefix(record.Name, api.UnnamedDraftPrefix)) {
			origin = d
			fits, err = d.HasChangesOf(ctx, last)
		}
		return err
	})
	if err != nil {
		return nil, false // a draft that is gone or damaged must not stop the undo
	}
	return origin, fits
}

// draftForUndo makes and holds a draft for the changes of an apply.
func (w *Service) draftForUndo(
	ctx context.Context, project string, last draft.LastApply,
) (at api.InWorkspace, release func(), err error) {
	at.ProjectID = project
	at.Name = "undone-" + strings.ToLower(rand.Text()[:6])
	k := key{project, at.Name}
	defer w.lock(k)()
	folder := api.HostFolder{Path: last.Folder, NoFollow: true, Temporary: true}
	source := store.Folder{HostFolder: folder, Hiding: last.Hiding, Draft: true}
	record, _, err := w.createDraft(ctx, k, source, draft.Options{GitUser: last.GitUser, Frozen: true}, math.MaxInt64)
	if err != nil {
		return at, nil, err
	}
	release = w.Hold(project, at.Name)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markTemporary(k, record)
	return at, release, nil
}
