package job

import (
	"cmp"
	"context"
	"errors"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/network"

	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	maxQueued    = 1000
	maxArgvBytes = 1 << 20
)

// Run starts or queues a job, and waits for it as long as the request says.
func (s *Service) Run(ctx context.Context, caller project.Caller, r api.RunJobRequest) (api.Job, error) {
	r.Workspace = WorkspaceOf(caller, r)
	if err := s.check(r); err != nil {
		return api.Job{}, err
	}
	if !r.Ephemeral {
		if err := workspace.CheckName(r.Workspace); err != nil {
			return api.Job{}, err
		}
	}
	s.Provisioner.ExpectWorkspaces(caller.Project, provision.WorkspacesOf(r.Workspace, r.Mounts), 0)
	return s.once(ctx, caller, r.IdempotencyKey, r.JobView, func(key store.Key) (*job, error) {
		reach, takes := provision.ReachOf(r.Reach, api.GrantRun)
		origin, isolation, err := s.originOf(ctx, caller, r)
		if err != nil {
			return nil, err
		}
		if r.Env, err = s.Provisioner.Catalog.EnvOn(ctx, caller.Project, origin, r.Env); err != nil {
			return nil, err
		}
		r.Env = admission.Beneath(caller.Defaults.Env, r.Env)
		pass, err := s.Gate.Admit(ctx, caller, key, r.Env, takes...)
		if err == nil {
			r.Resources, err = s.Provisioner.Resources(ctx, caller.Project, r.Resources)
		}
		if err != nil {
			return nil, err
		}
		return s.accept(ctx, caller, pass, order{RunJobRequest: r, origin: origin, isolation: isolation}, reach)
	})
}

// WorkspaceOf returns the workspace that a request means, if any.
func WorkspaceOf(caller project.Caller, r api.RunJobRequest) string {
	if !r.Ephemeral {
		return cmp.Or(r.Workspace, workspace.Default)
	} else if r.Workspace == caller.Defaults.Workspace {
		return ""
	}
	return r.Workspace
}

func (s *Service) originOf(
	ctx context.Context, caller project.Caller, r api.RunJobRequest,
) (store.Origin, api.Isolation, error) {
	return s.Provisioner.Resolve(ctx, caller, catalog.Choice{Image: r.Image, Snapshot: r.SnapshotID}, r.Isolation)
}

// once returns the view of the job that accept makes, or that an earlier call with the key made.
func (s *Service) once(
	ctx context.Context, caller project.Caller, key string, view api.JobView, accept func(store.Key) (*job, error),
) (api.Job, error) {
	var j *job
	earlier, err := s.Idempotency.Once(ctx, caller.Project, key, func(key store.Key) (err error) {
		j, err = accept(key)
		return err
	})
	if earlier != "" {
		j, err = s.find(ctx, caller.Project, earlier)
	}
	if err != nil {
		return api.Job{}, err
	}
	shown, err := s.view(ctx, j, view)
	// A cancelled call gets no answer, so its caller would never learn which job to stop.
	if provision.Cancelled(ctx) && earlier == "" {
		return api.Job{}, errors.Join(ctx.Err(), j.kill(context.WithoutCancel(ctx), 0))
	}
	return shown, err
}

func (s *Service) check(r api.RunJobRequest) error {
	size := 0
	for _, argument := range r.Argv {
		size += len(argument)
	}
	switch {
	case (r.Command == "") == (len(r.Argv) == 0):
		return api.Errorf(api.InvalidArgument,
			"give exactly one of command (a script for bash) and argv (a program and its arguments)")
	case r.Ephemeral && r.Workspace != "":
		return api.Errorf(api.InvalidArgument, "an ephemeral job has no workspace; leave out one of the two")
	case size > maxArgvBytes:
		return api.Errorf(api.TooLarge, "argv is larger than %d KiB; pass large data in a file", maxArgvBytes>>10)
	}
	if err := provision.CheckMounts(r.Workspace, r.Mounts); err != nil {
		return err
	}
	if err := admission.CheckEnv(r.Env); err != nil {
		return err
	}
	if err := network.CheckNarrowing(r.Narrowing); err != nil {
		return err
	}
	if err := admission.CheckCommand("command", r.Command); err != nil {
		return err
	}
	return admission.CheckCommand("argv", r.Argv...)
}

// accept stores a new job, and starts it if its project has a free slot.
func (s *Service) accept(
	ctx context.Context, caller project.Caller, pass *admission.Pass, o order, reach store.Reach,
) (*job, error) {
	if err := s.Cluster.CheckNotDraining(); err != nil {
		return nil, err
	}
	// Now, so that no other node makes them while the job waits here.
	for _, name := range provision.WorkspacesOf(o.Workspace, o.Mounts) {
		if err := s.Provisioner.Workspaces.Claim(context.WithoutCancel(ctx), caller.Project, name); err != nil {
			return nil, err
		}
	}
	slot := s.Slots.RequestThen(caller.Project, func() { cluster.Unreserve(ctx) })
	if slot.Ahead >= maxQueued {
		slot.Release()
		return nil, &api.Error{
			Code:       api.QuotaExceeded,
			Message:    "the project's queue of jobs is full; wait for some to end, or cancel some",
			RetryAfter: 5,
		}
	}
	j := s.newJob(store.Job{
		ID: store.NewID(store.JobPrefix), Project: caller.Project, Status: api.StatusQueued,
		Command: pass.Label(cmp.Or(o.Command, shellescape.QuoteCommand(o.Argv))),
		HostRef: o.HostRef, Build: o.buildRecord(), Reach: reach, Resources: o.Resources, PTY: o.PTY,
		Workspace: o.Workspace, Mounts: o.Mounts, Metadata: pass.Metadata(o.Metadata),
		CreatedBy: caller.TokenID, CreatedAt: store.Now(), TimeoutS: o.Timeout, Isolation: o.isolation,
	}, slot)
	create := func(record store.Job, texts ...vault.Text) error {
		event := caller.Event(api.KindCommandStart)
		event.JobID = record.ID
		event.Outcome = api.OutcomeStarted
		if record.Status == api.StatusQueued {
			event.Outcome = string(api.StatusQueued)
		}
		save := func(receipt store.Receipt) error { return s.Store.CreateJob(record, receipt) }
		return pass.Commit(event, s.Gate.Vault.WithReceipt(save, texts...))
	}
	var err error
	if slot.Ready() {
		err = j.start(o, pass.Env, func(record store.Job) error { return create(record) })
	} else {
		err = j.enqueue(o, create)
	}
	if err != nil {
		j.abandon()
	}
	return j, err
}
