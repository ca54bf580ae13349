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

// Delete deletes a workspace and its files, unless they are a live folder of the host.
// It refuses one that is in use and, unless forced, a draft with unapplied work.
func (w *Service) Delete(
	ctx context.Context, caller project.Caller, r api.DeleteWorkspaceRequest,
) (api.Workspace, error) {
	k := key{r.ProjectID, r.Name}
	defer w.lock(k)()
	record, err := w.Find(ctx, k.project, k.name)
	if err != nil {
		return api.Workspace{}, err
	}
	if record.Path != "" && !caller.Admin() {
		return api.Workspace{}, errAdminOnly
	}
	if w.show(record).InUse {
		return api.Workspace{}, errInUse
	}
	if record.Draft && !r.Force {
		if err := w.checkApplied(ctx, record); err != nil {
			return api.Workspace{}, err
		}
	}
	return showRecord(record, false), w.remove(record, caller.Event(api.KindWorkspaceDelete))
}

var errInUse = api.Errorf(api.Conflict,
	"a sandbox, a job or a copy is using the workspace; end that first. A paused sandbox counts too")

// remove needs the workspace's lock, without which no sandbox gets to change it.
//
// The folder moves to the trash first: left behind by a crash, it would come back under the same name.
// There it has the record's id, and it returns unless the record's deletion is committed.
func (w *Service) remove(record store.Workspace, events ...api.Event) error {
	k := key{record.Project, record.Name}
	w.mu.Lock() // so that nobody starts to use it
	defer w.mu.Unlock()
	if w.users[k] > 0 {
		return errInUse
	}
	if err := w.Trees.MoveToTrash(k.tree(), record.ID); err != nil {
		return err
	}
	if err := w.Store.DeleteWorkspace(record.ID, events...); err != nil {
		return errors.Join(err, w.takeFromTrash(record))
	}
	w.forgetTemporary(k)
	w.closeDraft(record.ID)
	w.Trees.Purge(record.ID)
	return nil
}

// DeleteFolders deletes the files of all a project's workspaces, ahead of the project's records.
func (w *Service) DeleteFolders(project string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, opened := range w.open {
		if opened.project == project {
			w.closeDraft(id)
		}
	}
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
