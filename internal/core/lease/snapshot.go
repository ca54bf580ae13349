package lease

import (
	"context"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// Snapshot copies the files of a sandbox, which stands still meanwhile.
func (s *Service) Snapshot(ctx context.Context, caller project.Caller, r api.SnapshotRequest) (taken api.Snapshot, err error) {
	v, err := s.visit(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return taken, err
	}
	defer v.leave()
	catalog := s.Supply.Catalog
	earlier, err := s.Repeats.Once(ctx, caller.Project, r.IdempotencyKey, r, func(key store.Key) error {
		if err := v.checkNotEnded(); err != nil {
			return err
		}
		if store.IsID(r.Name) && strings.HasPrefix(r.Name, store.SnapshotPrefix) {
			return api.Errorf(api.InvalidArgument, "name must not look like a snapshot_id")
		}
		record := store.Snapshot{Project: caller.Project, Name: r.Name, Sandbox: r.SandboxID, Beneath: v.record.Origin, CreatedBy: caller.TokenID}
		// A caller who has given up may repeat the call, and then waits for this copy.
		taken, err = catalog.Save(context.WithoutCancel(ctx), v.lease.jail, record, key, caller.Event(api.KindSnapshotCreate))
		return err
	})
	if earlier != "" {
		return catalog.Snapshot(ctx, caller.Project, earlier)
	}
	return taken, err
}
