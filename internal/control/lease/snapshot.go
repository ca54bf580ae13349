package lease

import (
	"context"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// Snapshot copies the files of a sandbox, which stands still meanwhile.
func (s *Service) Snapshot(
	ctx context.Context, caller project.Caller, r api.SnapshotRequest,
) (taken api.Snapshot, err error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return taken, err
	}
	defer h.release()
	earlier, err := s.Idempotency.Once(ctx, caller.Project, r.IdempotencyKey, func(key store.Key) error {
		if err := h.checkNotEnded(); err != nil {
			return err
		}
		if store.IsID(r.Name) && strings.HasPrefix(r.Name, store.SnapshotPrefix) {
			return api.Errorf(api.InvalidArgument, "name must not look like a snapshot_id")
		}
		source, record := h.toSnapshot(caller)
		record.Name = r.Name
		// A caller who has given up may repeat the call, and then waits for this copy.
		event := caller.Event(api.KindSnapshotCreate)
		taken, err = s.Provisioner.Catalog.Save(context.WithoutCancel(ctx), source, record, key, event)
		return err
	})
	if earlier != "" {
		return s.Provisioner.Catalog.Snapshot(ctx, caller.Project, earlier)
	}
	return taken, err
}

// toSnapshot returns what a snapshot of the sandbox copies, and the start of its record.
func (h *handle) toSnapshot(caller project.Caller) (catalog.Source, store.Snapshot) {
	record := store.Snapshot{
		Project: caller.Project, Sandbox: h.record.ID, Beneath: h.record.Origin, CreatedBy: caller.TokenID,
	}
	return catalog.Source{Sandbox: h.lease.sandbox.Sandbox, Masks: h.lease.sandbox.Masks}, record
}
