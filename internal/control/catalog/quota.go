package catalog

import (
	"cmp"
	"context"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// maxKept bounds a project's snapshots and kept sandboxes together.
	maxKept = 10_000
	// maxCaptures bounds the snapshots and diffs that a project has in progress, whose scans are held in memory.
	maxCaptures = 4
)

// LimitMB returns the most that a project's images, snapshots and kept sandboxes may take.
func (c *Catalog) LimitMB(l api.Limits) int { return *cmp.Or(l.MaxSnapshotMB, &c.SnapshotMB) }

// CheckRoom refuses one more thing to keep, of so many bytes, if that would take a project past its limits.
// what names it for the refusal.
func (c *Catalog) CheckRoom(ctx context.Context, project, what string, bytes int64) error {
	policy, err := c.Projects.Policy(ctx, project)
	if err != nil {
		return err
	}
	return c.checkStored(ctx, policy, what, store.Tally{Count: 1, Bytes: bytes})
}

// CheckRoomToWake bounds what sleeping sandboxes, which never fail to go on disk, can come to take.
// It leaves out the sandbox's own bytes, and much slack, so that it is woken if it can be tidied up.
func (c *Catalog) CheckRoomToWake(ctx context.Context, project string, own int64) error {
	policy, err := c.Projects.Policy(ctx, project)
	if err != nil {
		return err
	}
	stored, err := c.Store.TallyKept(ctx, project)
	if limit := c.LimitMB(policy.Limits); err == nil && stored.Bytes-own > 2*int64(limit)<<20 {
		return api.Errorf(api.QuotaExceeded,
			"the project's snapshots and other kept sandboxes take %d MiB, over twice its %d, so this one stays on disk; "+
				"terminate some. An operator can raise that with: sublet project limits %s --max-snapshot-mb N",
			(stored.Bytes-own)>>20, limit, project)
	}
	return err
}

func (c *Catalog) checkStored(ctx context.Context, policy *project.Policy, what string, coming store.Tally) error {
	check := func() error {
		stored, err := c.Store.TallyKept(ctx, policy.ID)
		if err != nil {
			return err
		}
		return c.checkRoom(policy, what, stored, coming)
	}
	if check() == nil {
		return nil
	}
	c.sweep(ctx) // what was deleted a moment ago must not count
	if err := check(); err == nil || c.checkRoom(policy, what, store.Tally{}, coming) != nil {
		return err
	}
	if err := c.Store.AgeBuiltLayers(policy.ID, false); err != nil { // nor what only saves time
		return err
	}
	c.sweep(ctx)
	return check()
}

func (c *Catalog) checkRoom(policy *project.Policy, what string, stored, coming store.Tally) error {
	switch limit := c.LimitMB(policy.Limits); {
	case stored.Count+coming.Count > maxKept:
		return api.Errorf(api.QuotaExceeded,
			"the project has the %d snapshots and kept sandboxes that it may have; delete some", maxKept)
	case stored.Bytes+coming.Bytes > int64(limit)<<20:
		return api.Errorf(api.QuotaExceeded,
			"%s takes %d MiB, and the project's images, snapshots, named sandboxes and sandboxes on disk take "+
				`%d of its %d; terminate some, or delete some with "sublet snapshot rm", `+
				`"sublet image rm" or over REST. `+
				"An operator can raise that with: sublet project limits %s --max-snapshot-mb N",
			what, (coming.Bytes+1<<20-1)>>20, stored.Bytes>>20, limit, policy.ID)
	}
	return nil
}

// A ledger has a project's snapshots and built layers that are on their way.
type ledger struct {
	turns chan struct{}

	mu     sync.Mutex
	coming store.Tally
}

func (l *ledger) add(count, bytes int64) store.Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.coming.Count += count
	l.coming.Bytes += bytes
	return l.coming
}

func (c *Catalog) ledgerOf(project string) *ledger {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ledgers[project] == nil {
		c.ledgers[project] = &ledger{turns: make(chan struct{}, maxCaptures)}
	}
	return c.ledgers[project]
}

// A reservation counts a snapshot toward its project's disk until it is released, by when that has a record.
type reservation struct {
	catalog *Catalog
	policy  *project.Policy
	ledger  *ledger
	bytes   int64
	// what names it in a refusal.
	what string
}

// reserveFor waits for the project's turn to scan a sandbox.
func (c *Catalog) reserveFor(ctx context.Context, project string) (*reservation, error) {
	policy, err := c.Projects.Policy(ctx, project)
	if err != nil {
		return nil, err
	}
	l := c.ledgerOf(project)
	select {
	case l.turns <- struct{}{}:
		l.add(+1, 0)
		return &reservation{catalog: c, policy: policy, ledger: l, what: "this snapshot"}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *reservation) take(ctx context.Context, bytes int64, strict strictness) (err error) {
	coming := r.ledger.add(0, bytes)
	if strict {
		err = r.catalog.checkStored(ctx, r.policy, r.what, coming)
	}
	if err == nil {
		err = r.catalog.Monitor.AdmitBytes(bytes)
	}
	if err != nil {
		r.ledger.add(0, -bytes)
		return err
	}
	r.bytes += bytes
	return nil
}

func (r *reservation) count(bytes int64) {
	r.ledger.add(0, bytes)
	r.bytes += bytes
}

func (r *reservation) release() {
	r.ledger.add(-1, -r.bytes)
	<-r.ledger.turns
}
