package lease

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// Fork creates sandboxes with the files and the settings of one. Each is admitted like any other.
func (s *Service) Fork(ctx context.Context, caller project.Caller, r api.ForkRequest) (api.Forks, error) {
	forks := api.Forks{Sandboxes: []api.Sandbox{}, Errors: []api.Error{}}
	h, err := s.acquireRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return forks, err
	}
	defer h.release()
	request := requestLike(h.record, r.TimeoutS)
	if request.Env, err = h.lease.storedEnv(ctx); err != nil {
		return forks, err
	}
	source, record := h.toSnapshot(caller)
	event := caller.Event(api.KindSnapshotCreate)
	snapshot, release, err := s.Provisioner.Catalog.SaveTemporary(ctx, source, record, event)
	if err != nil {
		return forks, err
	}
	defer func() {
		release()
		if err := s.Store.Record(caller.Event(api.KindSnapshotDelete)); err != nil {
			slog.Error("cannot record the deletion of a fork's snapshot", "error", err)
		}
	}()
	request.SnapshotID = snapshot
	for range r.Count {
		fork, err := s.rent(ctx, caller, order{CreateSandboxRequest: request, isFork: true, ports: h.record.Ports})
		if err == nil {
			forks.Sandboxes = append(forks.Sandboxes, fork)
			continue
		}
		// An error must not hide the forks before it, which live on.
		// So the call succeeds, and leaves no refusal of its own.
		refusal, refused := errors.AsType[*api.Error](err)
		if !refused {
			slog.ErrorContext(ctx, "cannot start a fork", "error", err)
			refusal = api.Errorf(api.Internal, "the server failed, and its log tells the operator why")
		}
		s.Audit.Refused(caller.Call, refusal)
		forks.Errors = append(forks.Errors, *refusal)
	}
	return forks, nil
}

func requestLike(r store.Sandbox, timeoutS int) api.CreateSandboxRequest {
	request := api.CreateSandboxRequest{
		TimeoutS: timeoutS, Image: r.Image, Workspace: r.Workspace, Mounts: r.Mounts, Metadata: r.Metadata,
		Renew: &r.Renew, AutoPause: r.AutoPause, AutoResume: r.AutoResume,
		Reach: api.Reach{
			Network: &r.Network, Narrowing: api.Narrowing{AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts},
		},
		Resources: r.Resources,
	}
	// To name a limit that is not enforced would be refused.
	if !slices.Contains(r.Enforced, api.LimitCPU) {
		request.CPUCount = 0
	}
	if !slices.Contains(r.Enforced, api.LimitMemory) {
		request.MemoryMB = 0
	}
	return request
}
