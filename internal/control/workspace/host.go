package workspace

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/store"
)

var errAdminOnly = api.Errorf(api.PermissionDenied,
	"only the admin can add or remove a workspace that is a folder of the host")

// addFolder makes a workspace of a folder of the host, or returns it if it is just that already.
func (w *Service) addFolder(
	ctx context.Context, caller project.Caller, r api.CreateWorkspaceRequest,
) (added api.Workspace, err error) {
	if !caller.Admin() {
		return added, errAdminOnly
	}
	if err := errors.Join(CheckName(r.Name), checkGitUser(r.GitUser)); err != nil {
		return added, err
	}
	source, err := w.sourceOf(ctx, r)
	if err != nil {
		return added, err
	}
	k := key{r.ProjectID, r.Name}
	defer w.lock(k)()
	record, err := w.Store.Workspace(ctx, r.ProjectID, r.Name)
	var hidden []string
	switch {
	case errors.Is(err, store.ErrNotFound) && source.Draft && !isOnlyShown(source):
		record, hidden, err = w.createDraft(ctx, k, source, draft.Options{GitUser: r.GitUser}, math.MaxInt64)
	case errors.Is(err, store.ErrNotFound):
		record, hidden, err = w.createShown(ctx, k, source, r.GitUser)
	case err == nil:
		if record, err = w.reuse(record, source); err == nil && record.Draft {
			hidden, err = w.hideAgain(ctx, record)
		}
	}
	if err != nil {
		return added, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markTemporary(k, record)
	added = showRecord(record, w.users[k] > 0)
	added.Hidden = hidden[:min(len(hidden), api.MaxNamed)]
	return added, nil
}

// isOnlyShown is true for a read-only folder of which the caller has asked for neither a copy nor the folder itself.
func isOnlyShown(s store.Folder) bool { return s.Draft && s.ReadOnly && !s.NoFollow }

// maxShownCopyBytes keeps a folder of data from being copied for the sake of one hidden file.
const maxShownCopyBytes = 256 << 20

// createShown makes a live workspace, unless the folder is only shown and is better off as a draft.
func (w *Service) createShown(
	ctx context.Context, k key, source store.Folder, user api.GitUser,
) (store.Workspace, []string, error) {
	covers, err := w.Drafts.FindCovers(ctx, rulesOf(source))
	if err != nil {
		return store.Workspace{}, nil, asUnmountable(err)
	}
	live := source
	live.Draft = false
	git, _ := os.Lstat(source.Path + "/.git") // there may be none
	// In a live folder, the files beside a hidden one stay as they were when the sandbox started,
	// and a work tree lacks a repository that is elsewhere.
	needsCopy := len(covers.Paths()) > 0 || git != nil && !git.IsDir()
	if isOnlyShown(source) && (needsCopy || w.tryFolder(ctx, k.project, live) != nil) {
		most := int64(math.MaxInt64)
		if git == nil {
			most = maxShownCopyBytes
		}
		record, hidden, err := w.createDraft(ctx, k, source, draft.Options{GitUser: user, ReadOnly: true}, most)
		if isRefused := api.CodeOf(err) != ""; !isRefused { // as it is if it is too large, or there is no git
			return record, hidden, err
		}
	}
	record, err := w.Store.CreateWorkspace(store.NewWorkspaceID(), k.project, k.name, live)
	return record, covers.Hidden, err
}

// reuse takes a request that names no patterns to mean the draft's own. Whether that is temporary can change.
func (w *Service) reuse(record store.Workspace, wanted store.Folder) (store.Workspace, error) {
	had := record.Folder
	if had.Draft {
		had.Temporary = wanted.Temporary
	}
	isSameHiding := len(wanted.Hide)+len(wanted.Show) == 0 ||
		slices.Equal(had.Hide, wanted.Hide) && slices.Equal(had.Show, wanted.Show)
	switch {
	case had.Path != wanted.Path:
		return record, api.Errorf(api.Conflict, "the name %s is taken by a workspace of %s; choose another",
			record.Name, cmp.Or(had.Path, "the project's own"))
	case !isSameHiding:
		return record, api.Errorf(api.Conflict,
			"%s keeps the patterns that it was made with; for others, choose a new name", record.Name)
	case had.HostFolder != wanted.HostFolder || had.Draft != wanted.Draft && !isOnlyShown(wanted):
		return record, api.Errorf(api.Conflict,
			"%s was made with other options; use it as a workspace, or choose a new name", record.Name)
	}
	if had.Temporary == record.Temporary {
		return record, nil
	}
	record.Folder = had
	return record, w.Store.UpdateWorkspace(record)
}

// sourceOf checks a request for a folder of the host, and decides whether that is to be a draft.
func (w *Service) sourceOf(ctx context.Context, r api.CreateWorkspaceRequest) (source store.Folder, err error) {
	if r.Path, err = w.checkPath(r.Path); err != nil {
		return source, err
	}
	switch {
	case r.WritableGit && !r.Live:
		return source, api.Errorf(api.InvalidArgument, "writable_git goes with live; in a draft, all of git works")
	case r.NoFollow && r.Live:
		return source, api.Errorf(api.InvalidArgument, "no_follow is for a draft, and a live folder is none")
	}
	source = store.Folder{HostFolder: r.HostFolder, Hiding: r.Hiding, Draft: !r.Live}
	source.Live = false
	return source, ExplainFolder(api.InvalidArgument, "path", w.tryFolder(ctx, r.ProjectID, source))
}

// tryFolder refuses a folder that sandboxes could not be shown, or that a draft could not be applied to.
func (w *Service) tryFolder(ctx context.Context, project string, source store.Folder) error {
	owner, err := w.idsOf(ctx, project)
	if err != nil {
		return err
	}
	trial, err := w.Mounter.OpenWork(liveFolder(source), runtime.Spec{IDs: owner, Rootless: w.Space.Rootless()})
	if source.Draft && errors.Is(err, rootfs.ErrUnmappable) {
		return nil
	} else if err != nil {
		return err
	}
	return trial.Close()
}

// checkPath returns the real path of a folder that sandboxes may be shown.
func (w *Service) checkPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", api.Errorf(api.InvalidArgument, "path must be the absolute path of a folder on the server's machine")
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", api.Errorf(api.InvalidArgument,
			"path does not exist on the server's machine, or the server cannot reach it")
	}
	own, err := filepath.EvalSymlinks(string(w.State))
	if err != nil {
		return "", err
	}
	if disk.Within(own, path) || disk.Within(path, own) {
		return "", api.Errorf(api.InvalidArgument,
			"path overlaps the state folder, which holds the tokens; name a folder that does not")
	}
	for _, kernel := range []string{"/proc", "/sys"} {
		if disk.Within(path, kernel) {
			return "", api.Errorf(api.InvalidArgument, "path lies in %s, which holds no files; name another folder",
				kernel)
		}
	}
	return path, nil
}

func liveFolder(s store.Folder) runtime.Folder {
	return runtime.Folder{Path: s.Path, Foreign: true, ReadOnly: s.ReadOnly, WritableGit: s.WritableGit}
}

// rulesOf says what a live folder hides.
func rulesOf(s store.Folder) draft.LiveFolder {
	return draft.LiveFolder{
		Options: draft.Options{Folder: s.Path, Hiding: s.Hiding},
		Usual:   s.ReadOnly || s.HideCredentials, Writable: !s.ReadOnly,
	}
}

// asUnmountable gives a live folder that is gone the error that mounting it would.
func asUnmountable(err error) error {
	if errors.Is(err, draft.ErrNoFolder) {
		return rootfs.ErrNotFolder
	}
	return err
}

// ExplainFolder words the failure to mount a folder of the host for a caller. It returns any other error as it is.
func ExplainFolder(code api.Code, subject string, err error) error {
	for cause, remedy := range map[error]string{
		rootfs.ErrNotFolder:  "check it on the server's machine",
		rootfs.ErrNotOwn:     "add it as read-only, or run the server as its owner",
		rootfs.ErrUnhidable:  "use a draft of it, or show those paths",
		rootfs.ErrUnmappable: "run the server as the folder's owner and not as root, or use a draft of it",
	} {
		if errors.Is(err, cause) {
			return api.Errorf(code, "%s cannot be shown in a sandbox: %v; %s", subject, cause, remedy)
		}
	}
	return err
}
