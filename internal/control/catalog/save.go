package catalog

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

// Save copies a sandbox's files, env and masks, and returns when the copy would survive a power cut.
// The record says whose it is.
func (c *Catalog) Save(
	ctx context.Context, from Source, record store.Snapshot, key store.Key, event api.Event,
) (api.Snapshot, error) {
	record.ID = store.NewID(store.SnapshotPrefix)
	record, err := c.save(ctx, from, record, withinLimits, c.creation(key, event))
	return showSnapshot(record), err
}

// SaveTemporary takes a snapshot that is on record as deleted, so that nothing lists it and a crash leaves
// it to the sweep. Until release is called, a [Choice] with Temporary can start sandboxes from it.
func (c *Catalog) SaveTemporary(
	ctx context.Context, from Source, record store.Snapshot, event api.Event,
) (id string, release func(), err error) {
	record.ID = store.NewID(store.SnapshotPrefix)
	record.Deleted = true
	release = c.Keep(record.ID, MemoryLayer(record.ID))
	if _, err := c.save(ctx, from, record, withinLimits, c.creation(store.Key{}, event)); err != nil {
		release()
		return "", nil, err
	}
	return record.ID, release, nil
}

// creation returns what stores the record of a snapshot that a caller has asked for.
func (c *Catalog) creation(key store.Key, event api.Event) func(store.Snapshot) error {
	return func(record store.Snapshot) error {
		policy, err := c.Projects.Policy(context.Background(), record.Project)
		if err != nil {
			return err
		}
		event.Arguments = map[string]string{"snapshot_id": record.ID}
		return c.Store.CreateSnapshot(record, key, event, func(others store.Tally) error {
			return c.checkRoom(policy, "this snapshot", others, store.Tally{Count: 1, Bytes: record.Bytes})
		})
	}
}

// A strictness says whether a project's limits can refuse a snapshot.
type strictness bool

const (
	withinLimits strictness = true
	pastLimits   strictness = false
)

// save makes a snapshot's layer, and then calls commit, which must store its record durably.
func (c *Catalog) save(
	ctx context.Context, from Source, record store.Snapshot, strict strictness, commit func(store.Snapshot) error,
) (_ store.Snapshot, err error) {
	if err := c.checkOverlays(); err != nil {
		return record, err
	}
	room, err := c.reserveFor(ctx, record.Project)
	if err != nil {
		return record, err
	}
	defer room.release()
	defer c.pin(record.ID, MemoryLayer(record.ID))()
	staged, err := c.Trees.Prepare()
	if err != nil {
		return record, err
	}
	defer staged.Discard()
	var memory *stagedMemory
	taken, err := c.capture(ctx, from, false, func(k *capture) (err error) {
		record.CreatedAt = store.Now()
		record.Beneath, record.Bytes, record.Work = k.beneath, k.bytes(), from.Work.SavedWork
		if err := room.take(ctx, record.Bytes+k.memoryBytes(), strict); err != nil {
			return err
		}
		if err = k.write(ctx, staged.Path); err == nil && k.memory != nil {
			memory, err = c.stageMemory(ctx, k.memory)
		}
		return err
	})
	defer taken.release()
	if memory != nil {
		defer memory.Discard()
	}
	// A sandbox that has ended meanwhile was being deleted as it was copied.
	if !from.Sandbox.Stopped() && !from.Sandbox.Alive() {
		err = guestclient.ErrGone
	}
	if err == nil {
		err = c.commitLayer(ctx, &record, staged, from, room)
	}
	if err == nil && memory != nil {
		// No sandbox needs a temporary one once it has started.
		err = c.commitMemory(memory, record.Project, record.ID, !record.Deleted)
		record.Memory, record.Bytes = true, record.Bytes+c.MemoryBytes(record.ID)
	}
	if err == nil {
		err = c.commitRecord(ctx, record, from, commit)
	}
	if err != nil {
		c.wake()
	} else if !record.Deleted {
		taken.next.Snapshot = record.ID
		taken.next.saveFor(from.Sandbox)
	}
	return record, err
}

// commitLayer puts a snapshot's files in place, and merges the layers beneath into them where that is due.
func (c *Catalog) commitLayer(
	ctx context.Context, record *store.Snapshot, staged *trees.Staged, from Source, room *reservation,
) error {
	chain, err := c.Chain(ctx, record.Beneath.Snapshot)
	if err != nil {
		return err
	}
	sizes := []int64{record.Bytes}
	for _, beneath := range chain {
		c.awaitSynced(beneath.ID)
		sizes = append(sizes, beneath.Bytes)
	}
	count := layersToMerge(sizes)
	var copied int64
	for _, size := range sizes[1:count] {
		copied += size
	}
	if count == 1 {
		return staged.Commit(trees.Layer(record.ID))
	} else if err := room.take(ctx, copied, withinLimits); err != nil {
		if len(chain) >= maxDepth {
			return err
		}
		return staged.Commit(trees.Layer(record.ID))
	}
	layers, err := c.stackerOf(ctx, record.Beneath, from.Sandbox.IDs(), staged.Path)
	if err != nil {
		return err
	}
	record.Beneath = chain[count-2].Beneath
	return explainCapture(c.makeLayer(record.ID, func(folder string) (err error) {
		record.Bytes, err = layers.merge(ctx, count, record.Work, folder)
		return err
	}))
}

// commitRecord first stores the masks and the env, which the durable write of the record then covers.
func (c *Catalog) commitRecord(
	ctx context.Context, record store.Snapshot, from Source, commit func(store.Snapshot) error,
) error {
	if err := from.Masks.CopyTo(ctx, masks.Holder(record.ID)); err != nil {
		return err
	}
	if from.Env != nil {
		env := vault.Text{SealedID: store.EnvOf(record.Project, record.ID), Content: from.Env}
		if err := c.Vault.Seal(c.Store.PutSealed, env); err != nil {
			return err
		}
	}
	return commit(record)
}
