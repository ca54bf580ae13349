package lease

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// Fork creates sandboxes with their own copies of the files of one, perhaps its processes, and its settings.
// Each is admitted like any other.
func (s *Service) Fork(ctx context.Context, caller project.Caller, r api.ForkRequest) (api.Forks, error) {
	forks := api.Forks{Sandboxes: []api.Sandbox{}, Errors: []api.Error{}}
	h, err := s.acquireRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return forks, err
	}
	defer h.release()
	if err := checkKeepsMemory(h.record, r.Memory); err != nil {
		return forks, err
	}
	request, err := s.requestLike(ctx, h.record, r.TimeoutS)
	if err != nil {
		return forks, err
	}
	headerRules, err := s.Gate.HeaderRules(ctx, caller.Project, h.record.ID)
	if err != nil {
		return forks, err
	}
	request.HeaderRules = headerRules.Whole()
	var release func()
	err = h.withSource(ctx, r.Memory, func(from catalog.Source) (err error) {
		if from.Work.Name != "" {
			request.Workspace = "" // each gets its own copy from the snapshot
		}
		event := caller.Event(api.KindSnapshotCreate)
		request.SnapshotID, release, err = s.Provisioner.Catalog.SaveTemporary(ctx, from, h.newSnapshot(caller), event)
		return err
	})
	if err != nil {
		return forks, err
	}
	defer func() {
		release()
		if err := s.Store.Record(caller.Event(api.KindSnapshotDelete)); err != nil {
			slog.Error("cannot record the deletion of a fork's snapshot", "error", err)
		}
	}()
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

// requestLike returns a request for a sandbox with the settings of one. Its env comes with the snapshot.
func (s *Service) requestLike(ctx context.Context, r store.Sandbox, timeoutS int) (api.CreateSandboxRequest, error) {
	if _, err := s.Provisioner.Catalog.Env(ctx, r.Project, r.ID); errors.Is(err, vault.ErrReset) {
		return api.CreateSandboxRequest{}, api.Errorf(api.Conflict,
			"the sandbox's env was lost when the vault was reset, so it cannot be forked; "+
				"take a snapshot, and create sandboxes from that")
	}
	isolation, err := s.Provisioner.IsolationNow(ctx, r.Project, r.Isolation)
	if err != nil {
		return api.CreateSandboxRequest{}, err
	}
	request := api.CreateSandboxRequest{
		TimeoutS: timeoutS, Image: r.Image, Workspace: r.Workspace, Mounts: r.Mounts, Metadata: r.Metadata,
		Renew: &r.Renew, AutoPause: r.AutoPause, AutoResume: r.AutoResume, Entrypoint: &r.Entrypoint,
		Reach: api.Reach{
			Network: &r.Network, Narrowing: api.Narrowing{AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts},
		},
		Isolation: isolation, Resources: r.Resources,
	}
	if entrypointOf(s.configOf(r.Origin)) == nil { // as after a rollback to another image
		request.Entrypoint = nil
	}
	// To name a limit that is not enforced would be refused.
	if !slices.Contains(r.Enforced, api.LimitCPU) {
		request.CPUCount = 0
	}
	if !slices.Contains(r.Enforced, api.LimitMemory) {
		request.MemoryMB = 0
	}
	return request, nil
}
