package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// maxGenerations bounds snapshots of sandboxes that started from snapshots, each of which is a layer of an overlay.
	maxGenerations = 100
	maxSnapshots   = 10_000
)

// A Source is a sandbox to take a snapshot of.
type Source struct {
	Sandbox *sandbox.Sandbox
	Masks   *masks.Member
}

// Save copies a sandbox's files and masks, and returns when the copy would survive a power cut.
// The record says whose it is, and what lies beneath it.
func (c *Catalog) Save(
	ctx context.Context, from Source, record store.Snapshot, key store.Key, event api.Event,
) (api.Snapshot, error) {
	record.ID = store.NewID(store.SnapshotPrefix)
	return c.save(ctx, from, record, key, event)
}

// SaveTemporary takes a snapshot that is on record as deleted, so that nothing lists it and a crash leaves
// it to the sweep. Until release is called, a [Choice] with Temporary can start sandboxes from it.
func (c *Catalog) SaveTemporary(
	ctx context.Context, from Source, record store.Snapshot, event api.Event,
) (id string, release func(), err error) {
	record.ID = store.NewID(store.SnapshotPrefix)
	record.Deleted = true
	unpin := c.pin(record.ID)
	release = func() {
		unpin()
		c.wake()
	}
	if _, err := c.save(ctx, from, record, store.Key{}, event); err != nil {
		release()
		return "", nil, err
	}
	return record.ID, release, nil
}

func (c *Catalog) save(
	ctx context.Context, from Source, record store.Snapshot, key store.Key, event api.Event,
) (api.Snapshot, error) {
	if err := c.checkOverlays(); err != nil {
		return api.Snapshot{}, err
	}
	policy, err := c.Projects.Policy(ctx, record.Project)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer c.pin(record.ID, record.Beneath.Snapshot, record.Beneath.Layer)()
	if chain, err := c.chain(ctx, record.Beneath.Snapshot); err != nil {
		return api.Snapshot{}, err
	} else if len(chain) >= maxGenerations {
		return api.Snapshot{}, api.Errorf(api.QuotaExceeded,
			"the sandbox lies on %d generations of snapshots, which is the most; copy its files to a new one",
			maxGenerations)
	}
	owner := from.Sandbox.IDs()
	release := func() {}
	defer func() { release() }()
	err = c.makeLayer(record.ID, func(folder string) error {
		return from.Sandbox.WhileFrozen(ctx, func(scratch *os.File) (err error) {
			record.CreatedAt = store.Now()
			if record.Bytes, err = disk.Measure(fmt.Sprintf("/proc/self/fd/%d/.", scratch.Fd())); err != nil {
				return err
			}
			if release, err = c.reserve(ctx, policy, record.Bytes); err != nil {
				return err
			}
			copier := trees.Copier{From: owner, To: owner, Skip: func(name string) bool { return !rootfs.IsTree(name) }}
			return copier.Copy(ctx, scratch, trees.CopyIn(folder, owner))
		})
	})
	if errors.Is(err, disk.ErrTooDeep) {
		err = api.Errorf(api.TooLarge, "the sandbox has folders nested more than %d deep; delete them", disk.MaxDepth)
	} else if errors.Is(err, trees.ErrLongLink) {
		err = api.Errorf(api.TooLarge,
			"the sandbox has a file with hard links whose path is about 4,096 bytes or longer; move it or delete it")
	}
	// A sandbox that has ended meanwhile was being deleted as it was copied.
	if !from.Sandbox.Alive() {
		err = guestclient.ErrGone
	}
	if err == nil {
		err = from.Masks.CopyTo(ctx, masks.Holder(record.ID))
	}
	event.Arguments = map[string]string{"snapshot_id": record.ID}
	if err == nil {
		err = c.Store.CreateSnapshot(record, key, event, func(others store.Tally) error {
			return c.checkRoom(policy, record.Bytes, others, store.Tally{Count: 1, Bytes: record.Bytes})
		})
	}
	if err != nil {
		c.wake()
	}
	return showSnapshot(record), err
}

// LimitMB returns the most that a project's snapshots may take.
func (c *Catalog) LimitMB(l api.Limits) int { return *cmp.Or(l.MaxSnapshotMB, &c.SnapshotMB) }

// reserve counts a snapshot toward its project's disk until release is called, by when it has a record.
func (c *Catalog) reserve(ctx context.Context, policy *project.Policy, bytes int64) (release func(), err error) {
	c.sweep(ctx) // what was deleted a moment ago must not count
	count := func(sign int64) store.Tally {
		t := c.reserved[policy.ID]
		t.Count += sign
		t.Bytes += sign * bytes
		c.reserved[policy.ID] = t
		return t
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	coming := count(+1)
	release = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		count(-1)
	}
	stored, err := c.Store.TallySnapshots(ctx, policy.ID)
	if err != nil {
		return release, err
	}
	if err := c.checkRoom(policy, bytes, stored, coming); err != nil {
		return release, err
	}
	return release, c.Monitor.AdmitBytes(bytes)
}

// checkRoom refuses a snapshot of so many bytes if, with all that are coming, it would take a project past its limits.
func (c *Catalog) checkRoom(policy *project.Policy, bytes int64, stored, coming store.Tally) error {
	switch limit := c.LimitMB(policy.Limits); {
	case stored.Count+coming.Count > maxSnapshots:
		return api.Errorf(api.QuotaExceeded, "the project has the %d snapshots that it may have; delete some",
			maxSnapshots)
	case stored.Bytes+coming.Bytes > int64(limit)<<20:
		return api.Errorf(api.QuotaExceeded,
			"this snapshot takes %d MiB, and the project's others take %d of its %d; "+
				"delete some, with \"sublet snapshot rm\" or over REST. "+
				"An operator can raise that with: sublet project limits %s --max-snapshot-mb N",
			(bytes+1<<20-1)>>20, stored.Bytes>>20, limit, policy.ID)
	}
	return nil
}

// chain returns a snapshot and all those beneath it.
func (c *Catalog) chain(ctx context.Context, id string) (chain []string, err error) {
	for id != "" {
		record, err := c.Store.SnapshotByID(ctx, id)
		if err != nil {
			return nil, err
		}
		chain = append(chain, id)
		id = record.Beneath.Snapshot
	}
	return chain, nil
}

func (c *Catalog) findSnapshot(ctx context.Context, project, idOrName string) (store.Snapshot, error) {
	record, err := c.Store.FindSnapshot(ctx, project, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"the project has no snapshot with that snapshot_id or name; executor_sandbox shows its newest snapshots")
	}
	return record, err
}

func (c *Catalog) chosenSnapshot(ctx context.Context, project string, choice Choice) (store.Snapshot, error) {
	if choice.Temporary {
		return c.Store.SnapshotByID(ctx, choice.Snapshot)
	}
	return c.findSnapshot(ctx, project, choice.Snapshot)
}

// Snapshot returns one of a project's snapshots.
func (c *Catalog) Snapshot(ctx context.Context, project, idOrName string) (api.Snapshot, error) {
	record, err := c.findSnapshot(ctx, project, idOrName)
	return showSnapshot(record), err
}

// Snapshots lists a project's snapshots.
func (c *Catalog) Snapshots(ctx context.Context, r api.ListSnapshotsRequest) (api.List[api.Snapshot], error) {
	records, err := c.Store.Snapshots(ctx, r)
	return store.Show(records, showSnapshot), err
}

// DeleteSnapshot takes a snapshot away. Its files go when no later snapshot and no sandbox lies on them.
func (c *Catalog) DeleteSnapshot(
	ctx context.Context, caller project.Caller, project, idOrName string,
) (api.Snapshot, error) {
	record, err := c.findSnapshot(ctx, project, idOrName)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer c.wake()
	return showSnapshot(record), c.Store.HideSnapshot(record.ID, caller.Event(api.KindSnapshotDelete))
}

func showSnapshot(r store.Snapshot) api.Snapshot {
	return api.Snapshot{
		SnapshotID: r.ID, Name: r.Name, SizeBytes: r.Bytes, SandboxID: r.Sandbox,
		Image: r.Beneath.Image, CreatedBy: r.CreatedBy, CreatedAt: r.CreatedAt,
	}
}
