package lease

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/network/rules"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/store"
)

// An order is a request for a sandbox, with what only a fork can ask for.
type order struct {
	api.CreateSandboxRequest
	// isFork says that its snapshot is a temporary one.
	isFork bool
	// ports hold from the start, so that a fork is never more open to visitors than its parent.
	ports api.PortSettings
	// rules are its HeaderRules, once they have been checked.
	rules rules.Set
	// memoryLost, if set, says why the processes of its snapshot have turned out not to go on.
	memoryLost string
}

// Create rents a sandbox.
func (s *Service) Create(ctx context.Context, caller project.Caller, r api.CreateSandboxRequest) (api.Sandbox, error) {
	return s.rent(ctx, caller, order{CreateSandboxRequest: r})
}

func (s *Service) check(r api.CreateSandboxRequest) error {
	if err := checkName(r.Name); err != nil {
		return err
	}
	if err := provision.CheckMounts(r.Workspace, r.Mounts); err != nil {
		return err
	}
	if err := admission.CheckEnv(r.Env); err != nil {
		return err
	}
	return network.CheckNarrowing(r.Narrowing)
}

func (s *Service) rent(ctx context.Context, caller project.Caller, o order) (created api.Sandbox, err error) {
	if err := s.check(o.CreateSandboxRequest); err != nil {
		return created, err
	}
	if o.rules, err = rules.Parse(o.HeaderRules, nil); err != nil {
		return created, err
	}
	workspaces := provision.WorkspacesOf(o.Workspace, o.Mounts)
	s.Provisioner.ExpectWorkspaces(caller.Project, workspaces, time.Duration(o.WaitS)*time.Second)
	earlier, err := s.Idempotency.Once(ctx, caller.Project, o.IdempotencyKey, func(key store.Key) (err error) {
		rent := func() (api.Sandbox, error) {
			rented, err := s.rentOnce(ctx, caller, o, key)
			if o.memoryLost = whyLost(err); o.memoryLost != "" {
				return s.rentOnce(ctx, caller, o, key)
			}
			return rented, err
		}
		if o.Name == "" {
			created, err = rent()
		} else {
			created, err = s.rentNamed(ctx, caller, o, rent)
		}
		return err
	})
	if earlier != "" {
		return s.Get(ctx, caller.Project, earlier)
	}
	return created, err
}

func (s *Service) rentOnce(ctx context.Context, caller project.Caller, o order, key store.Key) (api.Sandbox, error) {
	resources, err := s.Provisioner.Resources(ctx, caller.Project, o.Resources)
	if err != nil {
		return api.Sandbox{}, err
	}
	choice := catalog.Choice{Image: o.Image, Snapshot: o.SnapshotID, Temporary: o.isFork}
	origin, isolation, err := s.Provisioner.Resolve(ctx, caller, choice, o.Isolation)
	if err != nil {
		return api.Sandbox{}, err
	}
	features := s.Provisioner.Features(origin, isolation)
	if o.AutoPause && !features.Pause {
		return api.Sandbox{}, errNoFreezer
	}
	if o.Env, err = s.Provisioner.Catalog.EnvOn(ctx, caller.Project, origin, o.Env); err != nil {
		return api.Sandbox{}, err
	}
	entrypoint, err := s.startsEntrypoint(origin, o.Entrypoint)
	if err != nil {
		return api.Sandbox{}, err
	}
	inherited := lostInheritance(o.memoryLost)
	if o.memoryLost == "" {
		if inherited, err = s.inherit(ctx, caller.Project, origin, isolation); err != nil {
			return api.Sandbox{}, err
		}
	}
	defer inherited.release()
	if resources, err = s.roomFor(ctx, caller.Project, inherited, o.Resources, resources); err != nil {
		return api.Sandbox{}, err
	}
	reach, takes := provision.ReachOf(o.Reach, api.GrantRent)
	gate := func() (*admission.Pass, error) {
		pass, err := s.Gate.Admit(ctx, caller, key, admission.Beneath(caller.Defaults.Env, o.Env), takes...)
		if err == nil {
			err = pass.UseHeld(ctx, inherited.held)
		}
		if err != nil {
			return nil, err
		}
		return pass, pass.UseRules(ctx, o.rules)
	}
	pass, slot, err := s.takeSlot(ctx, caller.Project, time.Duration(o.WaitS)*time.Second, gate)
	if err != nil {
		return api.Sandbox{}, err
	}
	record := store.Sandbox{
		ID: store.NewID(store.SandboxPrefix), Project: caller.Project, Name: o.Name,
		CreatedBy: caller.TokenID, State: api.StateRunning,
		Isolation: isolation, Origin: origin, Workspace: o.Workspace, Mounts: o.Mounts, Entrypoint: entrypoint,
		Reach: reach, Ports: o.ports, Metadata: pass.Metadata(o.Metadata),
		TimeoutS: o.TimeoutS, Renew: *cmp.Or(o.Renew, new(o.Name != "")), AutoPause: o.AutoPause, AutoResume: o.AutoResume,
		Resources: resources, Enforced: s.Provisioner.Enforced(), Features: features,
	}
	note := joinNotes(inherited.note, s.chooseSleep(ctx, caller, &record))
	work := workOf(record)
	work.Memory = inherited.forSandbox()
	sandbox, env, err := s.Provisioner.Create(ctx, work, pass.Env)
	if err != nil {
		slot.Release()
		return api.Sandbox{}, err
	}
	record.Folder, record.Workspace = sandbox.Name, sandbox.Workspace
	record.Features.HardDiskLimit = sandbox.Features().Volume
	record.CreatedAt = store.Now()
	record.TimeoutAt = record.CreatedAt.Add(lengthOf(record))

	l := s.newLease(record, sandbox, slot)
	texts := append(l.envToSeal(o.Env), sandbox.Masks.Own(env.Secrets)...)
	event := caller.Event(api.KindSandboxCreate)
	event.SandboxID = l.id
	processes, starts := inherited.records(caller, l.id)
	save := func(receipt store.Receipt) error {
		receipt.Events = append(receipt.Events, starts...)
		return s.Store.CreateSandbox(record, receipt, processes...)
	}
	commit := func() error { return pass.Commit(event, s.Gate.Vault.WithReceipt(save, texts...)) }
	if len(o.rules) > 0 {
		texts = append(texts, admission.RulesToSeal(l.project, l.id, o.rules))
		commit = l.withRules(ctx, o.rules, commit)
	}
	if err = inherited.copyLogs(s.Logs); err == nil {
		err = l.open(ctx, env, inherited.memory, processes, commit)
	}
	if err != nil {
		l.abandon()
		inherited.dropLogs(s.Logs)
		return api.Sandbox{}, err
	}
	if err := s.Provisioner.KeepOwnDraft(context.WithoutCancel(ctx), workOf(record)); err != nil {
		slog.Error("cannot note that a draft is to outlive its sandbox", "sandbox", l.id, "error", err)
	}
	if inherited.memory == nil {
		l.startEntrypoint()
	}
	created := s.show(record)
	created.EntrypointError = l.awaitEntrypoint()
	created.Note = joinNotes(note, created.EntrypointError)
	return created, nil
}

// chooseSleep decides whether a new sandbox sleeps, and returns a note if it does not though its caller would have it.
func (s *Service) chooseSleep(ctx context.Context, caller project.Caller, record *store.Sandbox) (note string) {
	record.Sleeps = record.Name != ""
	if record.Sleeps || !caller.Defaults.Sleep || !record.Renew {
		return ""
	}
	if s.Provisioner.Catalog.CheckRoom(ctx, caller.Project, "it", 1) != nil {
		return "The project has no disk left to keep it on (max_snapshot_mb), so it ends when idle, and does not sleep."
	}
	record.Sleeps = true
	return ""
}

// open gives a new sandbox its lease and its env, and then commits its record.
// In the other order, a crash could leave the record of a guest that has exited like any spare.
// If it has been restored from an image, the commit stores its processes too.
func (l *lease) open(
	ctx context.Context, env guestapi.Env, from *memory, processes []store.Process, commit func() error,
) error {
	if err := l.service.giveFirstLease(ctx, l.sandbox(), l.Record(), env, from); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.service.live.Add(l.id, l) // first, since a list can show the record at once
	if err := commit(); err != nil {
		l.service.live.Remove(l.id)
		return err
	}
	l.begin()
	if from != nil {
		l.trackSuspended(processes...)
		l.carryOn(context.WithoutCancel(ctx))
	}
	return nil
}

// takeSlot takes a slot for a call. The call must pass the gate before any wait for room, and again after it.
func (s *Service) takeSlot(
	ctx context.Context, project string, wait time.Duration, gate func() (*admission.Pass, error),
) (*admission.Pass, *admission.Ticket, error) {
	pass, err := gate()
	if err == nil {
		err = s.Cluster.CheckNotDraining()
	}
	if err != nil {
		return nil, nil, err
	}
	slot := s.requestSlot(project, func() { cluster.Unreserve(ctx) })
	if slot.Ready() {
		return pass, slot, nil
	} else if slot.Failure != nil {
		slot.Release()
		return nil, nil, slot.Failure
	}
	select {
	case <-slot.Granted():
	case <-time.After(wait):
		err = s.checkGranted(slot, project, "terminate one, or pass wait_s to wait for room")
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		pass, err = gate()
	}
	if err != nil {
		slot.Release()
	}
	return pass, slot, err
}

// checkGranted refuses a call whose ticket has no slot. The remedy is for a project that is at its limit.
func (s *Service) checkGranted(slot *admission.Ticket, project, remedy string) error {
	if err := slot.Obstacle(); !errors.Is(err, admission.ErrAllTaken) {
		return err
	}
	return api.Errorf(api.QuotaExceeded, "the project has the %d sandboxes that it may have at once; %s. "+
		"An operator can raise that with: sublet project limits %s --max-sandboxes N",
		s.Slots.Usage(project).Limit, remedy, project)
}
