package lease

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/patch"
	"github.com/sublet-sh/sublet/internal/store"
)

// Snapshot copies the files and the env of a sandbox, and perhaps its memory. It stands still meanwhile.
func (s *Service) Snapshot(
	ctx context.Context, caller project.Caller, r api.SnapshotRequest,
) (taken api.Snapshot, err error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return taken, err
	}
	defer h.release()
	earlier, err := s.Idempotency.Once(ctx, caller.Project, r.IdempotencyKey, func(key store.Key) error {
		if store.IsID(r.Name) && strings.HasPrefix(r.Name, store.SnapshotPrefix) {
			return api.Errorf(api.InvalidArgument, "name must not look like a snapshot_id")
		}
		if err := checkKeepsMemory(h.record, r.Memory); err != nil {
			return err
		}
		record := h.newSnapshot(caller)
		record.Name = r.Name
		// A caller who has given up may repeat the call, and then waits for this copy.
		ctx := context.WithoutCancel(ctx)
		return h.withSource(ctx, r.Memory, func(from catalog.Source) (err error) {
			taken, err = s.Provisioner.Catalog.Save(ctx, from, record, key, caller.Event(api.KindSnapshotCreate))
			return err
		})
	})
	if earlier != "" {
		return s.Provisioner.Catalog.Snapshot(ctx, caller.Project, earlier)
	}
	return taken, err
}

// newSnapshot returns the start of the record of a snapshot of the sandbox.
func (h *handle) newSnapshot(caller project.Caller) store.Snapshot {
	return store.Snapshot{
		Project: caller.Project, Sandbox: h.record.ID, Isolation: h.record.Isolation, CreatedBy: caller.TokenID,
	}
}

// withSource calls f with what a snapshot of the sandbox copies. It wakes no sandbox.
func (h *handle) withSource(ctx context.Context, withMemory bool, f func(catalog.Source) error) error {
	if err := h.checkNotEnded(); err != nil {
		return err
	}
	l, p := h.lease, h.lease.service.Provisioner
	return l.withFiles(ctx, func(record store.Sandbox, s *provision.Sandbox) error {
		env, err := p.Catalog.Env(ctx, l.project, l.id)
		if err := unlessReset(err); err != nil {
			return err
		}
		return p.WithSource(ctx, s, workOf(record), func(from catalog.Source) error {
			from.Env = encodeEnv(env)
			if withMemory {
				l.addMemory(&from, record, s)
			}
			return f(from)
		})
	})
}

// withFiles calls f with a live sandbox whose files no rollback replaces meanwhile. One that is on disk stays there.
func (l *lease) withFiles(ctx context.Context, f func(store.Sandbox, *provision.Sandbox) error) error {
	l.files.Lock()
	defer l.files.Unlock()
	l.mu.Lock()
	unlock := sync.OnceFunc(l.mu.Unlock)
	defer unlock()
	if record := l.Record(); !isLive(record) {
		return notRunningError(record)
	}
	if err := l.finishRollback(ctx); err != nil {
		return err
	}
	record, s := l.Record(), l.sandbox()
	if s.Stopped() {
		return f(record, s)
	}
	unlock()
	return l.explain(s, f(record, s))
}

// Diff writes a patch, with its secrets masked, from the /work of a snapshot to the sandbox's.
func (s *Service) Diff(ctx context.Context, project string, r api.DiffRequest, out io.Writer) error {
	h, err := s.acquire(ctx, project, r.SandboxID)
	if err != nil {
		return err
	}
	defer h.release()
	return h.withSource(ctx, false, func(from catalog.Source) error {
		if h.record.Workspace != "" && from.Work.Name == "" {
			return api.Errorf(api.Conflict, "the sandbox's /work is read-only, and so in none of its snapshots")
		}
		since, release, err := s.Provisioner.Catalog.Hold(ctx, project, r.SnapshotID)
		if err != nil {
			return err
		}
		defer release()
		paths, err := workspace.PathsIn(store.Workspace{Folder: from.Work.Folder}, []string{r.Path})
		if err != nil {
			return err
		}
		masked := &mask.Writer{Out: out, Load: func() (*mask.Set, error) {
			return from.Masks.With(ctx, masks.Holder(since.ID))
		}}
		options := patch.Options{Path: paths[0], Stat: r.Stat}
		return masked.Finish(s.Provisioner.Catalog.Diff(ctx, from, since, options, masked))
	})
}
