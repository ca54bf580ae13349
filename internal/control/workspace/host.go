package workspace

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/store"
)

var errAdminOnly = api.Errorf(api.PermissionDenied,
	"only the admin can add or remove a workspace that is a folder of the host")

// addFolder makes a workspace of a folder of the host, or returns it if it is just that already.
func (w *Service) addFolder(
	ctx context.Context, caller project.Caller, r api.CreateWorkspaceRequest,
) (record store.Workspace, err error) {
	if !caller.Admin() {
		return record, errAdminOnly
	}
	if err := CheckName(r.Name); err != nil {
		return record, err
	}
	if r.Path, err = w.checkFolder(ctx, r); err != nil {
		return record, err
	}
	k := key{r.ProjectID, r.Name}
	defer w.lock(k)()
	w.mu.Lock()
	defer w.mu.Unlock()
	record, err = w.Store.Workspace(ctx, r.ProjectID, r.Name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		record, err = w.Store.CreateWorkspace(r.ProjectID, r.Name, r.HostFolder)
		if err == nil && r.Temporary {
			w.markTemporary(k, record.ID)
		}
	case err == nil && record.HostFolder != r.HostFolder:
		err = api.Errorf(api.Conflict,
			"the project has another workspace of that name; remove it, or choose a new name")
	}
	return record, err
}

// checkFolder returns the real path of a folder that sandboxes can be shown.
func (w *Service) checkFolder(ctx context.Context, r api.CreateWorkspaceRequest) (path string, err error) {
	if !filepath.IsAbs(r.Path) {
		return "", api.Errorf(api.InvalidArgument, "path must be the absolute path of a folder on the server's machine")
	}
	if r.Path, err = filepath.EvalSymlinks(r.Path); err != nil {
		return "", api.Errorf(api.InvalidArgument,
			"path does not exist on the server's machine, or the server cannot reach it")
	}
	own, err := filepath.EvalSymlinks(string(w.State))
	if err != nil {
		return "", err
	}
	if disk.Within(own, r.Path) || disk.Within(r.Path, own) {
		return "", api.Errorf(api.InvalidArgument,
			"path overlaps the state folder, which holds the tokens; name a folder that does not")
	}
	for _, kernel := range []string{"/proc", "/sys"} {
		if disk.Within(r.Path, kernel) {
			return "", api.Errorf(api.InvalidArgument, "path lies in %s, which holds no files; name another folder",
				kernel)
		}
	}
	owner, err := w.idsOf(ctx, r.ProjectID)
	if err != nil {
		return "", err
	}
	spec := runtime.Spec{IDs: owner, Rootless: w.Space.Rootless()}
	trial, err := w.Mounter.OpenWork(foreignFolder(r.HostFolder), spec)
	if err != nil {
		return "", ExplainFolder(api.InvalidArgument, "path", err)
	}
	return r.Path, trial.Close()
}

func foreignFolder(f api.HostFolder) runtime.Folder {
	return runtime.Folder{Path: f.Path, Foreign: true, ReadOnly: f.ReadOnly, WritableGit: f.WritableGit}
}

// ExplainFolder words the failure to mount a folder of the host for a caller. It returns any other error as it is.
func ExplainFolder(code api.Code, subject string, err error) error {
	for cause, remedy := range map[error]string{
		rootfs.ErrNotFolder:  "check it on the server's machine",
		rootfs.ErrNotOwn:     "add it as read-only, or run the server as its owner",
		rootfs.ErrUnmappable: "run the server as the folder's owner and not as root, or copy the files to a workspace",
	} {
		if errors.Is(err, cause) {
			return api.Errorf(code, "%s cannot be shown in a sandbox: %v; %s", subject, cause, remedy)
		}
	}
	return err
}
