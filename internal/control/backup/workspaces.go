package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

var errDeleted = errors.New("the workspace has been deleted")

func (w *writer) addWorkspaces(ctx context.Context) error {
	records, err := w.copied.AllWorkspaces(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		err := w.addWorkspace(ctx, record)
		if errors.Is(err, errDeleted) {
			err = w.copied.DeleteWorkspace(record.ID) // so a restore drops what the archive has of it
		}
		if err != nil {
			return fmt.Errorf("the workspace %s of the project %s: %w", record.Name, record.Project, err)
		}
	}
	return nil
}

// addWorkspace streams a workspace that nothing changes. Any other is copied at the disk's speed, and
// if need be more than once, since a walk misses a file that is moved to where it has been already.
func (w *writer) addWorkspace(ctx context.Context, record store.Workspace) error {
	const maxTries = 4
	name := string(trees.Workspace(record.Project, record.Name))
	changed := false
	onChange := func() { changed = true }
	if !record.Draft && !w.Workspaces.IsActive(record) {
		if err := w.packWorkspace(ctx, w.archive, name, record, onChange); err != nil || !changed {
			return err
		}
		name = secondCopyOf(record, record.ID)
	}
	return w.throughSpool(func(begin func() (*trees.Packer, error)) error {
		for range maxTries {
			to, err := begin()
			if changed = false; err == nil {
				err = w.packWorkspace(ctx, to, name, record, onChange)
			}
			if err != nil || !changed {
				return err
			}
		}
		slog.Warn("a workspace kept changing during a backup, which may lack a file that was being moved",
			"project", record.Project, "workspace", record.Name)
		return nil
	})
}

// secondCopyOf names a copy of a workspace that replaces the archive's earlier ones.
func secondCopyOf(record store.Workspace, cause string) string {
	return path.Join(secondCopies, cause, record.Project, record.Name)
}

// packWorkspace locks a draft, whose files must fit its base, and nothing else.
func (w *writer) packWorkspace(
	ctx context.Context, to *trees.Packer, name string, record store.Workspace, onChange func(),
) error {
	if record.IsLive() {
		return nil
	}
	folder := w.Trees.Path(trees.Workspace(record.Project, record.Name))
	top, err := os.Open(folder)
	if err != nil {
		// The server has no files of it either.
		return cmp.Or(unlessMissing(err), w.checkExists(ctx, record))
	}
	defer top.Close()
	if record.Draft {
		err = w.packDraft(ctx, to, name, record, top, onChange)
	} else {
		err = w.packPlain(ctx, to, name, record, top, onChange)
	}
	if err != nil {
		return err
	}
	if err := w.updateSealed(ctx, record.Project, cmp.Or(record.Path, record.ID)); err != nil {
		return err
	}
	// A deletion moves the folder away before it deletes any file or mask.
	opened, openedErr := top.Stat()
	now, err := os.Stat(folder)
	if err := cmp.Or(openedErr, unlessMissing(err)); err != nil {
		return err
	} else if !os.SameFile(opened, now) {
		return errDeleted
	}
	return w.checkExists(ctx, record)
}

func (w *writer) packPlain(
	ctx context.Context, to *trees.Packer, name string, record store.Workspace, top *os.File, onChange func(),
) error {
	// It may have come to hold credentials since the records were copied.
	now, err := w.current(ctx, record)
	if err != nil {
		return err
	}
	n := w.noteOf(plainKind, "workspace", record.Name, record.Project)
	layout := w.claimedLayout(n, top.Name())
	layout.Omits, layout.OnChange = func(string) bool { return now.Credentials }, onChange
	return errors.Join(addTree(ctx, to, name, n, top, layout), w.copied.UpdateWorkspace(now))
}

func (w *writer) packDraft(
	ctx context.Context, to *trees.Packer, name string, record store.Workspace, home *os.File, onChange func(),
) error {
	// Unlike a hold, this does not count as the use after which a temporary draft goes.
	release, err := w.Workspaces.Reserve(record.Project, record.Name, math.MaxInt)
	if err != nil {
		return err
	}
	defer release()
	if err := w.checkExists(ctx, record); err != nil {
		return err
	}
	isOpen := false
	pack := func(workspace.Files) error {
		isOpen = true
		n := w.noteOf(draftKind, "draft", record.Name, record.Project)
		layout := w.claimedLayout(n, home.Name())
		layout.OnChange = onChange
		return addTree(ctx, to, name, n, home, layout)
	}
	if err = w.Workspaces.WithFiles(ctx, record, pack); err != nil && !isOpen {
		slog.Warn("a draft cannot be opened, and is backed up as it is", "draft", record.Name, "error", err)
		return pack(workspace.Files{})
	}
	return err
}

func (w *writer) checkExists(ctx context.Context, record store.Workspace) error {
	_, err := w.current(ctx, record)
	return err
}

func (w *writer) current(ctx context.Context, record store.Workspace) (store.Workspace, error) {
	now, err := w.Store.Workspace(ctx, record.Project, record.Name)
	if errors.Is(err, store.ErrNotFound) || err == nil && now.ID != record.ID {
		return now, errDeleted
	}
	return now, err
}

// claimedLayout is for a workspace's files. If they have none of the project's ids, their next use gives
// them all to the sandbox's user, and so does the archive.
func (w *writer) claimedLayout(n note, folder string) trees.Layout {
	owner := n.ownerIn(w.Space)
	layout := n.layoutIn(w.Space, owner)
	var top syscall.Stat_t
	err := syscall.Lstat(filepath.Join(folder, layout.Owned), &top)
	if uid := int(top.Uid); err == nil && !owner.Contains(uid) && uid != owner.Host(guestapi.UserID) {
		layout.Owner = ids.Range{}
	}
	return layout
}
