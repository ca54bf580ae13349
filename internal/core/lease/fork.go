package lease

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// envFile, in a jail's folder, has its env as the caller gave it, with secrets as references.
const envFile = "env.json"

func keepEnv(j *jail.Jail, env map[string]string) error {
	if len(env) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(env)
	return os.WriteFile(j.Path(envFile), encoded, 0o600)
}

func keptEnv(j *jail.Jail) (env map[string]string, err error) {
	encoded, err := os.ReadFile(j.Path(envFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // it was given none
	} else if err != nil {
		return nil, err
	}
	return env, json.Unmarshal(encoded, &env)
}

// Fork creates sandboxes with the files and the settings of one. Each is admitted like any other.
func (s *Service) Fork(ctx context.Context, caller project.Caller, r api.ForkRequest) (api.Forks, error) {
	forks := api.Forks{Sandboxes: []api.Sandbox{}, Errors: []api.Error{}}
	v, err := s.visitRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return forks, err
	}
	defer v.leave()
	request := requestLike(v.record, r.TimeoutS)
	if request.Env, err = keptEnv(v.lease.jail); err != nil {
		return forks, err
	}
	snapshot, err := s.Snapshot(ctx, caller, api.SnapshotRequest{InSandbox: r.InSandbox})
	if err != nil {
		return forks, err
	}
	defer func() {
		if _, err := s.Supply.Catalog.DeleteSnapshot(context.WithoutCancel(ctx), caller, caller.Project, snapshot.SnapshotID); err != nil {
			slog.Error("cannot delete the snapshot of a fork", "error", err)
		}
	}()
	request.SnapshotID = snapshot.SnapshotID
	for range r.Count {
		fork, err := s.Create(ctx, caller, request)
		if err == nil {
			fork, err = s.setPortsOrEnd(ctx, caller.Project, fork.SandboxID, v.record.Ports)
		}
		if err == nil {
			forks.Sandboxes = append(forks.Sandboxes, fork)
			continue
		}
		// An error must not hide the forks before it, which live on. So the call succeeds, and leaves no refusal of its own.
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

// setPortsOrEnd leaves no fork more open to visitors than its parent.
func (s *Service) setPortsOrEnd(ctx context.Context, project, id string, settings api.PortSettings) (api.Sandbox, error) {
	fork, err := s.SetPorts(ctx, project, api.SetPortsRequest{InSandbox: api.InSandbox{SandboxID: id}, PortSettings: settings})
	if err != nil {
		_, _ = s.Terminate(ctx, project, id) // it is gone even if its end is not on record
	}
	return fork, err
}

func requestLike(r store.Sandbox, timeoutS int) api.CreateSandboxRequest {
	request := api.CreateSandboxRequest{
		TimeoutS: timeoutS, Image: r.Image, Workspace: r.Workspace, Metadata: r.Metadata, Renew: &r.Renew, AutoPause: r.AutoPause, AutoResume: r.AutoResume,
		Reach: api.Reach{Network: &r.Network, Narrowing: api.Narrowing{AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts}}, Resources: r.Resources,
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
