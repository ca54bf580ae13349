package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// A lasting is a sandbox whose files outlast its processes, as the copy of the database has it.
type lasting struct {
	store.Sandbox
	lastRollback string
}

func (w *writer) findLasting(ctx context.Context) error {
	records, err := w.copied.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		if !record.Lasts() {
			continue
		}
		last, err := w.copied.LastRollback(ctx, record.ID)
		if err != nil {
			return err
		}
		w.lasting = append(w.lasting, lasting{record, last})
	}
	return nil
}

func (w *writer) addSandboxes(ctx context.Context) error {
	for _, before := range w.lasting {
		err := w.addSandbox(ctx, before)
		if errors.Is(err, lease.ErrEnded) {
			err = w.copied.ForgetSealed(before.ID) // with no folder, a restored server finds it lost
		}
		if err != nil {
			return fmt.Errorf("the sandbox %s of the project %s: %w", before.ID, before.Project, err)
		}
	}
	return nil
}

func (w *writer) addSandbox(ctx context.Context, before lasting) error {
	return w.throughSpool(func(begin func() (*trees.Packer, error)) error {
		return w.Sandboxes.WithSettledFiles(ctx, before.ID, func(record store.Sandbox, s *sandbox.Sandbox) error {
			to, err := begin()
			if err != nil {
				return err
			}
			if err := w.packWorkAgain(ctx, to, before); err != nil {
				return err
			}
			if err := w.packSandbox(ctx, to, record, s); err != nil {
				return err
			}
			if err := w.packMemory(ctx, to, before, record); err != nil {
				return err
			}
			if err := w.keepOrigin(ctx, record.Origin); err != nil {
				return err
			}
			return errors.Join(w.copied.SetBackedUp(record), w.updateSealed(ctx, record.Project, record.ID))
		})
	})
}

// packWorkAgain adds a sandbox's workspace once more if the first copy may be from before a rollback, or from within.
func (w *writer) packWorkAgain(ctx context.Context, to *trees.Packer, before lasting) error {
	last, err := w.Store.LastRollback(ctx, before.ID)
	if err != nil || before.Workspace == "" || last == before.lastRollback && before.RollingFrom == "" {
		return err
	}
	record, err := w.copied.Workspace(ctx, before.Project, before.Workspace)
	if err != nil {
		return fmt.Errorf("its workspace: %w", err)
	}
	return w.packWorkspace(ctx, to, secondCopyOf(record, before.ID), record, nil)
}

// packMemory adds the image of a sandbox that hibernates, if the copy of the database has the processes of just that one.
func (w *writer) packMemory(ctx context.Context, to *trees.Packer, before lasting, now store.Sandbox) error {
	last, err := w.Store.LastRollback(ctx, now.ID)
	if err != nil || !before.Hibernated {
		return err
	} else if !now.Hibernated || !now.PausedAt.Equal(before.PausedAt) || last != before.lastRollback {
		return w.copied.ForgetHibernation(now.ID)
	}
	return unlessMissing(w.addMemory(ctx, to, catalog.MemoryLayer(now.ID)))
}

func (w *writer) packSandbox(ctx context.Context, to *trees.Packer, record store.Sandbox, s *sandbox.Sandbox) error {
	folder := path.Join(state.Sandboxes, record.Folder)
	n := w.noteOf(scratchKind, "sandbox", record.ID, record.Project)
	n.OnHost = record.Layer == ""
	layout := n.layoutIn(w.Space, s.IDs())
	layout.Omits = func(name string) bool { return !strings.Contains(name, "/") && !rootfs.IsTree(name) }
	err := s.WhileFrozenIfPossible(ctx, func(scratch *os.File) error {
		return addTree(ctx, to, path.Join(folder, rootfs.Scratch), n, scratch, layout)
	})
	if err != nil {
		return err
	}
	return unlessMissing(addFile(ctx, to, path.Join(folder, network.StandInsFile), s.Path(network.StandInsFile)))
}
