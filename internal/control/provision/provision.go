// Package provision is what leases and jobs share. It turns their records into sandboxes of package sandbox.
//
// [Provisioner.Create] looks up all that a sandbox needs from the control side: its project's ids and limits, its
// image, its workspaces, its masks and its secrets. [Provisioner.Adopt] does so for an earlier server's sandbox.
// A [Registry] keeps the leases or the jobs that are live, until their ends are on record.
package provision

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Provisioner gets projects their sandboxes. It is safe for concurrent use.
type Provisioner struct {
	Machine
	Store      *store.Store
	Projects   *project.Directory
	Catalog    *catalog.Catalog
	Workspaces *workspace.Service
	Masks      *masks.Keeper
	Gate       *admission.Gate
	Audit      *audit.Trail
	Sandboxes  *sandbox.Manager

	tools  sync.Map // of []string, by the image's layer
	copies sync.Map // of channels that hold an element for each copy in progress, by project
}

// Work describes the sandbox of a lease or a job.
type Work struct {
	// Subject has the ids that its events carry: the project's, the token's, and the lease's or the job's.
	Subject api.Event
	// Isolation is from [Provisioner.Isolation] or [Provisioner.IsolationNow], if the work runs a caller's code.
	Isolation api.Isolation
	// These may be zero, for the host image, the project's defaults and no workspaces.
	Origin    store.Origin
	Resources api.Resources
	Workspace string
	Mounts    []api.Mount
	Reach     store.Reach
	// From, if set, is the work's stopped sandbox, whose files the new one goes on with. See [sandbox.Request].
	From *Sandbox
	// Memory, if set, has the processes that it goes on with. See [sandbox.Request].
	Memory *sandbox.Memory
}

func (w Work) id() string { return cmp.Or(w.Subject.SandboxID, w.Subject.JobID) }

// A Sandbox is that of a lease or a job. Close it afterwards.
type Sandbox struct {
	*sandbox.Sandbox
	// Masks is nil while it is stopped.
	Masks *masks.Member
	// Workspace is the one at /work, which may be a draft that it has got from its snapshot.
	Workspace string

	id     string
	closed chan struct{}
	mounts mounts
}

// Create returns a sandbox that is ready for its first command, and env as its guest is to get it.
func (p *Provisioner) Create(ctx context.Context, w Work, env network.Env) (*Sandbox, guestapi.Env, error) {
	w, release, err := p.withOwnDraft(ctx, w)
	defer release()
	if err != nil {
		return nil, guestapi.Env{}, err
	}
	made, mounted, err := p.create(ctx, w, &controller{p, w.Subject})
	if err != nil {
		return nil, guestapi.Env{}, err
	}
	s := p.join(made, w, mounted)
	resolved, err := p.giveSecrets(ctx, s, w.Subject.ProjectID, env)
	if err != nil {
		s.Abandon()
		return nil, guestapi.Env{}, err
	}
	return s, resolved, nil
}

// create also returns the sandbox's workspaces.
func (p *Provisioner) create(
	ctx context.Context, w Work, c network.Controller,
) (s *sandbox.Sandbox, mounted mounts, err error) {
	release := p.HoldWorkspaces(w)
	mounted, err = p.ensureMounts(ctx, w)
	defer mounted.closeFiles()
	if err == nil {
		s, err = p.launch(ctx, w, mounted, c)
	}
	if err != nil {
		mounted.detach()
		release()
		return nil, nil, err
	}
	s.OnClose(release)
	s.OnClose(mounted.detach)
	return s, mounted, nil
}

func (p *Provisioner) launch(
	ctx context.Context, w Work, mounted mounts, c network.Controller,
) (*sandbox.Sandbox, error) {
	claim := p.claim(w, mounted, c)
	spec, err := p.Spec(ctx, claim.Project)
	if err != nil {
		return nil, err
	}
	defaults, isUsualIsolation := spec.Resources, spec.Isolation == w.Isolation
	spec.Isolation = w.Isolation
	spec.Resources = cmp.Or(w.Resources, defaults)
	spec.Places = placesOf(claim)
	spec.WritesToHost = w.Isolation == api.IsolationGVisor && claim.WritesToHost()
	if spec.IDs, err = idsFor(spec, mounted); err != nil {
		return nil, err
	}
	image, release, err := p.Catalog.Open(ctx, w.Origin, spec.IDs)
	if err != nil {
		return nil, err
	}
	defer release()
	spec.Image = image
	request := sandbox.Request{
		Claim:  claim,
		Spec:   spec,
		Memory: w.Memory,
		// A snapshot, or a set of places, is often used only once.
		Standard: isUsualIsolation && spec.Resources == defaults &&
			w.Origin.Snapshot == "" && spec.Places == runtime.Places{},
		PreferVolume: p.Volumes == VolumesOnRequest && spec.DiskMB != defaults.DiskMB,
	}
	if w.From != nil {
		request.From = w.From.Sandbox
	}
	s, err := p.Sandboxes.Create(ctx, request)
	if _, ok := errors.AsType[*sandbox.LaunchError](err); ok {
		return nil, explainLaunch(ctx, w, spec.DiskMB, err)
	} else if _, ok := errors.AsType[*runtime.MemoryError](err); ok {
		return nil, err
	} else if err != nil {
		return nil, workspace.ExplainFolder(api.Unavailable, "the workspace's folder", err)
	}
	return s, nil
}

func explainLaunch(ctx context.Context, w Work, diskMB int, err error) error {
	switch {
	case errors.Is(err, rootfs.ErrDisplaced) && w.From != nil:
		return api.Errorf(api.Conflict, "the sandbox has a link or a file in the place of a folder that holds "+
			"a mount, such as /home; roll it back to a snapshot from before that")
	case errors.Is(err, rootfs.ErrDisplaced) && w.Origin.Snapshot != "":
		return api.Errorf(api.InvalidArgument, "the snapshot has a link or a file in the place of a folder that holds "+
			"a mount, such as /home; take another, with that folder left where it is")
	case errors.Is(err, disk.ErrNoRoom):
		refusal := api.Errorf(api.Unavailable,
			"the server cannot reserve a disk_mb of %d above its floor of free disk "+
				"(--hard-disk-limit); ask for less, or try again when some sandboxes have ended", diskMB)
		refusal.RetryAfter = 10
		return refusal
	case ctx.Err() != nil || disk.IsFull(err):
		return err
	}
	slog.ErrorContext(ctx, "cannot start a sandbox", "project", w.Subject.ProjectID, "error", err)
	return api.Errorf(api.Unavailable,
		`the server cannot start a sandbox; its log and "sublet doctor" tell the operator why`)
}

// join makes the sandbox one to which masks flow, and the covers of its live folders.
func (p *Provisioner) join(made *sandbox.Sandbox, w Work, mounted mounts) *Sandbox {
	s := &Sandbox{Sandbox: made, Workspace: w.Workspace, id: w.id(), closed: make(chan struct{}), mounts: mounted}
	s.Masks = p.Masks.Join(masks.Sandbox{
		Project: w.Subject.ProjectID,
		ID:      s.id,
		Mounts:  holdersOf(w.Origin, mounted),
		Adopted: made.Adopted(),
		Tell:    func(secrets []guestapi.Secret) error { return made.Guest.AddMasks(context.Background(), secrets) },
	})
	s.OnClose(s.Masks.Leave)
	for _, m := range mounted {
		m.KeepCovered(func(ctx context.Context, covers runtime.Covers) error { return made.Cover(ctx, m.at, covers) })
	}
	s.OnClose(func() { close(s.closed) })
	return s
}

func (p *Provisioner) giveSecrets(
	ctx context.Context, s *Sandbox, project string, env network.Env,
) (guestapi.Env, error) {
	if err := p.pinHostKeys(ctx, s.Guest, project); err != nil {
		return guestapi.Env{}, err
	}
	resolved, err := s.Link.Resolve(ctx, env, network.AgentOwner{Done: s.closed})
	if err != nil {
		return guestapi.Env{}, err
	}
	if s.Adopted() { // it has a record
		return resolved, s.Masks.Give(ctx, resolved.Secrets)
	}
	return resolved, s.Masks.Start(ctx, resolved.Secrets)
}

// Adopt returns the sandbox that an earlier server started in the named folder. Its guest may have exited.
// If it lives, resume its processes and then call [Sandbox.Restore].
func (p *Provisioner) Adopt(ctx context.Context, folder string, w Work) (*Sandbox, error) {
	if w.Workspace == "" && w.Subject.JobID != "" {
		w.Workspace = w.copyName() // which as a rule does not exist
	}
	mounted, err := p.findMounts(ctx, w)
	if err != nil {
		return nil, err
	}
	adopted := p.Sandboxes.Adopt(ctx, folder, w.Resources.DiskMB, p.claim(w, mounted, &controller{p, w.Subject}))
	adopted.OnClose(p.HoldWorkspaces(w))
	adopted.OnClose(mounted.detach)
	return p.join(adopted, w, mounted), nil
}

// Ready returns when the sandbox has all its masks, and the latest of a folder that it follows.
func (s *Sandbox) Ready(ctx context.Context) error {
	if s.Stopped() {
		return guestclient.ErrGone
	}
	if err := s.Masks.Give(ctx, nil); err != nil {
		return err
	}
	return s.Refresh(ctx)
}

// Restore serves an adopted sandbox's SSH agents again, and gives its guest the masks that an earlier server may not
// have. An agent lasts as long as its process, whose end endOf returns, or nil if that is past.
func (s *Sandbox) Restore(ctx context.Context, endOf func(processID string) <-chan struct{}) {
	s.Guest.Recover(func() error {
		err := s.Masks.Give(ctx, nil)
		if err != nil && api.CodeOf(err) != api.SandboxEnded && !errors.Is(err, guestclient.ErrStalled) {
			slog.Warn("cannot give a sandbox its masks", "of", s.id, "error", err)
		}
		return err
	})
	s.Link.ResumeAgents(ctx, func(processID string) <-chan struct{} {
		if processID == "" {
			return s.closed
		}
		return endOf(processID)
	})
}
