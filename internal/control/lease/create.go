package lease

import (
	"cmp"
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"

	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/control/uplink"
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
}

// Create rents a sandbox.
func (s *Service) Create(ctx context.Context, caller project.Caller, r api.CreateSandboxRequest) (api.Sandbox, error) {
	return s.rent(ctx, caller, order{CreateSandboxRequest: r})
}

func (s *Service) rent(ctx context.Context, caller project.Caller, r order) (created api.Sandbox, err error) {
	if err := cmp.Or(s.checkAutoPause(r.CreateSandboxRequest), admission.CheckEnv(r.Env), uplink.CheckNarrowing(r.Narrowing)); err != nil {
		return created, err
	}
	patience := time.Duration(r.WaitS) * time.Second
	s.Workspaces.Expect(caller.Project, r.Workspace, patience)
	reach, takes := uplink.ReachOf(r.Reach, api.GrantRent)
	earlier, err := s.Repeats.Once(ctx, caller.Project, r.IdempotencyKey, func(key store.Key) error {
		var err error
		if r.Resources, err = s.Supply.Resources(ctx, caller.Project, r.Resources); err != nil {
			return err
		}
		origin, err := s.Supply.Catalog.Resolve(ctx, caller, catalog.Choice{Image: r.Image, Snapshot: r.SnapshotID, Temporary: r.isFork})
		if err != nil {
			return err
		}
		pass, slot, err := s.admit(ctx, caller.Project, patience, func() (*admission.Pass, error) {
			return s.Gate.Admit(ctx, caller, key, admission.Beneath(caller.Defaults.Env, r.Env), takes...)
		})
		if err == nil {
			created, err = s.create(ctx, caller, r, origin, reach, slot, pass)
		}
		return err
	})
	if earlier != "" {
		return s.Get(ctx, caller.Project, earlier)
	}
	return created, err
}

// admit takes a slot for a call that passes the gate: before any wait for room, and again after it.
func (s *Service) admit(ctx context.Context, project string, patience time.Duration, gate func() (*admission.Pass, error)) (*admission.Pass, *admission.Ticket, error) {
	pass, err := gate()
	if err = cmp.Or(err, s.Supply.Cluster.CheckNotDraining()); err != nil {
		return nil, nil, err
	}
	slot := s.Slots.RequestThen(project, func() { cluster.Unreserve(ctx) })
	if slot.Ready() {
		return pass, slot, nil
	} else if slot.Failure != nil {
		slot.Release()
		return nil, nil, slot.Failure
	}
	select {
	case <-slot.Granted():
		pass, err = gate()
	case <-time.After(patience):
		err = api.Errorf(api.QuotaExceeded, "the project has the %d sandboxes that it may have at once; terminate one, or pass wait_s to wait for room. "+
			"An operator can raise that with: sublet project limits %s --max-sandboxes N", s.Slots.Usage(project).Limit, project)
		if shortage := s.Supply.Monitor.Shortage(); shortage != nil {
			err = shortage
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		slot.Release()
	}
	return pass, slot, err
}

func (s *Service) create(ctx context.Context, caller project.Caller, r order, origin store.Origin, reach store.Reach, slot *admission.Ticket, pass *admission.Pass) (_ api.Sandbox, err error) {
	l := s.newLease(store.Sandbox{
		ID: store.NewID(store.SandboxPrefix), Project: caller.Project, State: api.StateRunning,
		Origin: origin, Workspace: r.Workspace, Metadata: pass.Metadata(r.Metadata), Features: s.Supply.Features(origin), AutoPause: r.AutoPause, AutoResume: r.AutoResume,
		Renew: r.Renew != nil && *r.Renew, TimeoutS: r.TimeoutS, CreatedBy: caller.TokenID, Reach: reach,
		Resources: r.Resources, Enforced: s.Supply.Enforced(), Ports: r.ports,
	}, slot)
	defer func() {
		if err != nil {
			l.abandon()
		}
	}()
	var workspace store.Workspace
	if l.jail, workspace, err = s.Workspaces.Sandbox(ctx, supply.Order{Project: caller.Project, Origin: origin, Resources: r.Resources}, r.Workspace); err != nil {
		return api.Sandbox{}, err
	}
	if l.link, err = s.Links.Open(ctx, l.jail, l.subject(), reach); err != nil {
		return api.Sandbox{}, err
	}
	env, err := l.link.Lend(ctx, pass.Env, uplink.Borrower{Done: l.jail.Gone()})
	if err != nil {
		return api.Sandbox{}, err
	}
	l.record.Jail, l.record.CreatedAt = l.jail.Name, store.Now()
	l.record.Features.HardDiskLimit = l.jail.HasVolume()
	l.record.TimeoutAt = l.record.CreatedAt.Add(time.Duration(r.TimeoutS) * time.Second)
	l.joinMasks(workspace)
	if err := l.masks.Start(ctx, env.Secrets); err != nil {
		return api.Sandbox{}, err
	}
	terms := s.termsOf(l.record)
	terms.Env = env
	if _, err := l.jail.Call(ctx, guestapi.Request{Lease: terms}); err != nil {
		return api.Sandbox{}, err
	}
	created, event := s.show(l.record), caller.Event(api.KindSandboxCreate)
	event.SandboxID = l.id
	save := func(receipt store.Receipt) error { return s.Store.CreateSandbox(l.record, receipt) }
	texts := append(l.envToSeal(r.Env), l.masks.Own(env.Secrets)...)
	return created, l.begin(func() error { return pass.Commit(event, s.Gate.Vault.WithReceipt(save, texts...)) })
}
