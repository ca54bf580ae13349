package catalog

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// A rollback is [Catalog.CheckRoomForPresent], a stop of the sandbox, [Catalog.SavePresent] and [Catalog.PutBack].
// The commit in the third decides it, and the last can be repeated after a crash.

// canMove reports whether the sandbox's scratch space can itself become the layer of its present, which copies nothing.
func (c *Catalog) canMove(ctx context.Context, from Source) (bool, error) {
	chain, err := c.Chain(ctx, from.Origin.Snapshot)
	return from.hasScratchWork() && !from.Sandbox.Features().Volume && len(chain) < 2*usualDepth, err
}

// CheckRoomForPresent refuses a rollback whose snapshot of the present would not fit.
// The sandbox takes so many bytes, of which its project is charged for some until the rollback.
func (c *Catalog) CheckRoomForPresent(ctx context.Context, project string, from Source, bytes, charged int64) error {
	const what = "the snapshot of the present"
	if err := c.checkOverlays(); err != nil {
		return err
	}
	moves, err := c.canMove(ctx, from)
	if err != nil {
		return err
	} else if moves {
		return c.CheckRoom(ctx, project, what, max(bytes-charged, 0))
	}
	room, err := c.reserveFor(ctx, project)
	if err != nil {
		return err
	}
	defer room.release()
	taken, err := c.capture(ctx, from, false, func(k *capture) error {
		return errors.Join(c.CheckRoom(ctx, project, what, max(k.bytes()-charged, 0)), c.Monitor.AdmitBytes(k.bytes()))
	})
	taken.release()
	return err
}

// SavePresent takes the snapshot of a stopped sandbox that is to be rolled back, and calls commit to store it durably.
// The record has an id, says whose it is, and has the bytes that the sandbox was last known to take.
func (c *Catalog) SavePresent(
	ctx context.Context, from Source, record store.Snapshot, commit func(store.Snapshot) error,
) error {
	moves, err := c.canMove(ctx, from)
	if err != nil {
		return err
	} else if !moves {
		_, err := c.save(ctx, from, record, pastLimits, commit)
		return err
	}
	record.CreatedAt, record.Beneath = store.Now(), from.Origin
	err = c.commitRecord(ctx, record, from, commit)
	if api.CodeOf(err) == api.QuotaExceeded || api.CodeOf(err) == api.Unauthenticated {
		_ = c.Store.DeleteSnapshot(record.ID) // for its masks and its env, to which no layer leads a sweep
	}
	return err
}

// PutBack gives a stopped sandbox, whose present has been saved, the files of the snapshot that is now its origin.
func (c *Catalog) PutBack(ctx context.Context, to Source, present string) error {
	defer c.pin(present, to.Origin.Snapshot)()
	if !to.Sandbox.Features().Volume {
		if err := c.moveIn(to.Sandbox, present); err != nil {
			return err
		}
	}
	if err := to.Sandbox.ClearScratch(c.Trees); err != nil {
		return err
	}
	next := checkpoint{Snapshot: to.Origin.Snapshot}
	if to.Work.Name != "" {
		var err error
		if next.Work, err = c.restoreWork(ctx, to, present); err != nil {
			return err
		}
	}
	next.saveFor(to.Sandbox)
	return nil
}

// moveIn makes the scratch space the layer of a snapshot, unless that has one.
func (c *Catalog) moveIn(s *sandbox.Sandbox, id string) error {
	layer := trees.Layer(id)
	files := trees.CopyIn(c.path(id), s.IDs())
	if _, err := os.Lstat(files); err == nil {
		return nil
	}
	if err := s.MoveScratch(func(folder string) error { return c.Trees.MoveIn(folder, layer, s.IDs()) }); err != nil {
		return err
	}
	synced := make(chan struct{})
	c.syncing.Store(id, synced)
	unpin := c.pin(id)
	// Both take time by the size of the files, which are no less safe meanwhile than they were in the sandbox.
	go func() {
		defer unpin()
		err := trees.Sync(files)
		c.syncing.Delete(id)
		close(synced)
		bytes, measureErr := disk.Measure(files)
		if err = errors.Join(err, measureErr); err == nil {
			err = c.Store.SetSnapshotBytes(id, bytes)
		}
		if err != nil {
			slog.Error("cannot finish the snapshot of a rollback", "snapshot", id, "error", err)
		}
	}()
	return nil
}

// awaitSynced returns when a snapshot's files would survive a power cut.
func (c *Catalog) awaitSynced(id string) {
	if pending, found := c.syncing.Load(id); found {
		synced, _ := pending.(chan struct{})
		<-synced
	}
}

func (c *Catalog) restoreWork(ctx context.Context, to Source, present string) (*trees.Index, error) {
	owner := to.Sandbox.IDs()
	target, err := c.stackerOf(ctx, to.Origin, owner)
	if err != nil {
		return nil, err
	}
	record, err := c.Store.SnapshotByID(ctx, present)
	if err != nil {
		return nil, err
	}
	before, err := c.stackerOf(ctx, record.Origin(), owner)
	if err != nil {
		return nil, err
	}
	notes, err := target.notes(to.Work.SavedWork)
	if err != nil {
		return nil, err
	}
	wanted := target.work(to.Work.SavedWork)
	var spared []string
	err = to.Work.Replace(notes, func() (err error) {
		spared, err = wanted.Restore(ctx, before.work(record.Work), to.Work.Path, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	index, err := scanFolder(ctx, wanted.Shape, to.Work.Path)
	if err != nil {
		return nil, err
	}
	for _, name := range spared { // the index must say what the target has
		index.Forget(name)
	}
	if to.Work.Draft {
		draft.DistrustState(index)
	}
	return index, nil
}

func (s stacker) notes(saved store.SavedWork) ([]byte, error) {
	if !saved.Draft {
		return nil, nil
	}
	return os.ReadFile(filepath.Join(s.layers[0], DraftNotes))
}

// WithDraft calls create with the notes of a snapshot of a draft, and with what fills an empty folder with its files.
func (c *Catalog) WithDraft(
	ctx context.Context, snapshot store.Snapshot, create func(notes []byte, fill func(home string) error) error,
) error {
	defer c.pin(snapshot.ID)()
	chain, err := c.Chain(ctx, snapshot.ID)
	if err != nil {
		return err
	}
	layers := stacker{Catalog: c, owner: ids.Plain}
	for _, record := range chain {
		layers.layers = append(layers.layers, c.path(record.ID))
	}
	notes, err := layers.notes(snapshot.Work)
	if err != nil {
		return err
	}
	return create(notes, func(home string) error {
		if err := os.Mkdir(home, 0o700); err != nil {
			return err
		}
		_, err := layers.home().Restore(ctx, trees.Stack{}, home, c.Monitor.AdmitBytes)
		return err
	})
}
