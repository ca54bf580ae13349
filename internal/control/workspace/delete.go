package workspace

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// Delete deletes a workspace, unless it is in use, and its files, unless they are a folder of the host.
//
// The folder moves to the trash first: left behind by a crash, it would come back under the same name.
// There it has the record's id, and it returns unless the record's deletion is committed.
func (w *Service) Delete(ctx context.Context, caller project.Caller, project, name string) (api.Workspace, error) {
	k := key{project, name}
	w.mu.Lock()
	defer w.mu.Unlock()
	record, err := w.find(ctx, project, name)
	if err != nil {
		return api.Workspace{}, err
	}
	if record.Path != "" && !caller.Admin() {
		return api.Workspace{}, errAdminOnly
	}
	if w.users[k] > 0 {
		return api.Workspace{}, api.Errorf(api.Conflict, "a sandbox, a job or a copy is using the workspace; end that first")
	}
	if err := moveIfPresent(w.path(k), filepath.Join(w.trash, record.ID)); err != nil {
		return api.Workspace{}, err
	}
	if err := w.store.DeleteWorkspace(record.ID, caller.Event(api.KindWorkspaceDelete)); err != nil {
		return api.Workspace{}, errors.Join(err, w.takeFromTrash(record))
	}
	delete(w.temporary, k)
	go w.emptyTrash(record.ID)
	return api.Workspace{Name: name, HostFolder: record.HostFolder, CreatedAt: record.CreatedAt}, nil
}

// DeleteFolders deletes the files of all a project's workspaces, ahead of the project's records.
func (w *Service) DeleteFolders(project string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := store.NewID("gone_")
	if err := moveIfPresent(filepath.Join(w.folder, project), filepath.Join(w.trash, name)); err != nil {
		return err
	}
	go w.emptyTrash(name)
	return nil
}

// settleTrash gives their folders back to the workspaces that still have a record, and deletes the rest.
func (w *Service) settleTrash(ctx context.Context) error {
	leftovers, err := os.ReadDir(w.trash)
	if err != nil || len(leftovers) == 0 {
		return err
	}
	records, err := w.store.AllWorkspaces(ctx)
	if err != nil {
		return err
	}
	for _, entry := range leftovers {
		i := slices.IndexFunc(records, func(r store.Workspace) bool { return r.ID == entry.Name() })
		if i < 0 {
			go w.emptyTrash(entry.Name())
		} else if err := w.takeFromTrash(records[i]); err != nil {
			return fmt.Errorf("taking back a workspace whose deletion was cut short: %w", err)
		}
	}
	return nil
}

func (w *Service) takeFromTrash(record store.Workspace) error {
	return moveIfPresent(filepath.Join(w.trash, record.ID), w.path(key{record.Project, record.Name}))
}

func (w *Service) emptyTrash(name string) {
	if err := os.RemoveAll(filepath.Join(w.trash, name)); err != nil {
		slog.Error("cannot delete a workspace's files", "error", err)
	}
}

func moveIfPresent(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
