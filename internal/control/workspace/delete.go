package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// Delete deletes a workspace, unless it is in use, and its files, unless they are a folder of the host.
//
// The folder moves to the trash first: left behind by a crash, it would come back under the same name.
// There it has the record's id, and it returns unless the record's deletion is committed.
func (w *Service) Delete(ctx context.Context, caller project.Caller, project, name string) (api.Workspace, error) {
	k := key{project, name}
	defer w.lock(k)()
	w.mu.Lock() // so that nobody starts to use it
	defer w.mu.Unlock()
	record, err := w.Find(ctx, project, name)
	if err != nil {
		return api.Workspace{}, err
	}
	if record.Path != "" && !caller.Admin() {
		return api.Workspace{}, errAdminOnly
	}
	if w.users[k] > 0 {
		return api.Workspace{}, api.Errorf(api.Conflict,
			"a sandbox, a job or a copy is using the workspace; end that first")
	}
	if err := w.Trees.MoveToTrash(k.tree(), record.ID); err != nil {
		return api.Workspace{}, err
	}
	if err := w.Store.DeleteWorkspace(record.ID, caller.Event(api.KindWorkspaceDelete)); err != nil {
		return api.Workspace{}, errors.Join(err, w.takeFromTrash(record))
	}
	delete(w.temporary, k)
	w.Trees.Purge(record.ID)
	return api.Workspace{Name: name, HostFolder: record.HostFolder, CreatedAt: record.CreatedAt}, nil
}

// DeleteFolders deletes the files of all a project's workspaces, ahead of the project's records.
func (w *Service) DeleteFolders(project string) error {
	return w.Trees.Remove(trees.AllWorkspaces(project))
}

// settleTrash gives their folders back to the workspaces that still have a record, and deletes the rest.
func (w *Service) settleTrash(ctx context.Context) error {
	leftovers, err := w.Trees.Trash()
	if err != nil || len(leftovers) == 0 {
		return err
	}
	records, err := w.Store.AllWorkspaces(ctx)
	if err != nil {
		return err
	}
	for _, name := range leftovers {
		i := slices.IndexFunc(records, func(r store.Workspace) bool { return r.ID == name })
		if i < 0 {
			w.Trees.Purge(name)
		} else if err := w.takeFromTrash(records[i]); err != nil {
			return fmt.Errorf("taking back a workspace whose deletion was cut short: %w", err)
		}
	}
	return nil
}

func (w *Service) takeFromTrash(record store.Workspace) error {
	return w.Trees.Restore(record.ID, trees.Workspace(record.Project, record.Name))
}
