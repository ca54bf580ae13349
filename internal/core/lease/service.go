// Package lease keeps rented sandboxes: it admits them, ends them when their
// time is up, and runs commands in them.
//
// A live sandbox is a lease in memory and a record in the store, which is
// written before a change is acknowledged. After a restart, [Service.Recover]
// makes the leases again from the records and the jails that still run.
package lease

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/admit"
	"github.com/sublet-sh/sublet/internal/core/audit"
	"github.com/sublet-sh/sublet/internal/core/catalog"
	"github.com/sublet-sh/sublet/internal/core/cluster"
	"github.com/sublet-sh/sublet/internal/core/process"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/repeat"
	"github.com/sublet-sh/sublet/internal/core/slots"
	"github.com/sublet-sh/sublet/internal/core/supply"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/core/workspace"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Service keeps all projects' sandboxes. It is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Supply     *supply.Supply
	Workspaces *workspace.Service
	Gate       *admit.Gate
	Links      *uplink.Service
	Audit      *audit.Trail
	Repeats    *repeat.Guard
	Slots      *slots.Slots
	Logs       process.Logs
	// KeepPaused is how long a sandbox may stay paused.
	KeepPaused time.Duration

	mu   sync.Mutex // never held while a lease's is taken
	live map[string]*lease
	// cpuSeconds is by project, since the server started.
	cpuSeconds map[string]float64
}

// Create rents a sandbox.
func (s *Service) Create(ctx context.Context, caller project.Caller, r api.CreateSandboxRequest) (created api.Sandbox, err error) {
	if err := cmp.Or(s.checkAutoPause(r), admit.CheckEnv(r.Env), uplink.CheckNarrowing(r.Narrowing)); err != nil {
		return created, err
	}
	patience := time.Duration(r.WaitS) * time.Second
	s.Workspaces.Expect(caller.Project, r.Workspace, patience)
	r.WaitS = 0 // a repeat may change it
	reach, takes := uplink.ReachOf(r.Reach, api.GrantRent)
	earlier, err := s.Repeats.Once(ctx, caller.Project, r.IdempotencyKey, r, func(key store.Key) error {
		var err error
		if r.Resources, err = s.Supply.Resources(ctx, caller.Project, r.Resources); err != nil {
			return err
		}
		origin, err := s.Supply.Catalog.Resolve(ctx, caller, catalog.Choice{Image: r.Image, Snapshot: r.SnapshotID})
		if err != nil {
			return err
		}
		pass, slot, err := s.admit(ctx, caller.Project, patience, func() (*admit.Pass, error) {
			return s.Gate.Admit(ctx, caller, key, admit.Beneath(caller.Defaults.Env, r.Env), takes...)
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
func (s *Service) admit(ctx context.Context, project string, patience time.Duration, gate func() (*admit.Pass, error)) (*admit.Pass, *slots.Ticket, error) {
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

func (s *Service) create(ctx context.Context, caller project.Caller, r api.CreateSandboxRequest, origin store.Origin, reach store.Reach, slot *slots.Ticket, pass *admit.Pass) (_ api.Sandbox, err error) {
	l := s.newLease(store.Sandbox{
		ID: store.NewID("lse"), Project: caller.Project, State: api.StateRunning,
		Origin: origin, Workspace: r.Workspace, Metadata: pass.Metadata(r.Metadata), Features: s.Supply.Features(origin), AutoPause: r.AutoPause, AutoResume: r.AutoResume,
		Renew: r.Renew != nil && *r.Renew, TimeoutS: r.TimeoutS, CreatedBy: caller.TokenID, Reach: reach,
		Resources: r.Resources, Enforced: s.Supply.Enforced(),
	}, slot)
	defer func() {
		if err != nil {
			l.abandon()
		}
	}()
	if l.jail, err = s.Workspaces.Sandbox(ctx, supply.Order{Project: caller.Project, Origin: origin, Resources: r.Resources}, r.Workspace); err != nil {
		return api.Sandbox{}, err
	}
	if err := keepEnv(l.jail, r.Env); err != nil {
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
	l.record.TimeoutAt = l.record.CreatedAt.Add(time.Duration(r.TimeoutS) * time.Second)
	terms := s.termsOf(l.record)
	terms.Env = env
	if _, err := l.jail.Call(ctx, wire.Request{Lease: terms}); err != nil {
		return api.Sandbox{}, err
	}
	created, event := s.show(l.record), caller.Event(api.KindSandboxCreate)
	event.SandboxID = l.id
	return created, l.begin(func() error {
		return pass.Commit(event, func(receipt store.Receipt) error { return s.Store.CreateSandbox(l.record, receipt) })
	})
}

// Get returns a sandbox, live or ended.
func (s *Service) Get(ctx context.Context, project, id string) (api.Sandbox, error) {
	v, err := s.visit(ctx, project, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer v.leave()
	if v.checkNotEnded() == nil {
		v.record.Usage = s.Supply.Usage(v.lease.jail)
	}
	return s.show(v.record), nil
}

// List returns a project's sandboxes.
func (s *Service) List(ctx context.Context, project string, r api.ListSandboxesRequest) (api.List[api.Sandbox], error) {
	records, err := s.Store.Sandboxes(ctx, project, r)
	return store.Show(records, s.show), err
}

// Extend makes a lease run out a given time from now.
func (s *Service) Extend(ctx context.Context, project string, r api.ExtendSandboxRequest) (api.Sandbox, error) {
	v, err := s.visitRunning(ctx, project, r.SandboxID)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer v.leave()
	record, err := v.lease.extend(r.TimeoutS)
	return s.show(record), err
}

// Terminate ends a sandbox, and returns when its processes are gone.
func (s *Service) Terminate(ctx context.Context, project, id string) (api.Sandbox, error) {
	if l := s.find(project, id); l != nil {
		record, err := l.end(api.EndTerminated)
		return s.show(record), err
	}
	return s.Get(ctx, project, id)
}

// TerminateMatching ends the project's live sandboxes that have the given labels.
func (s *Service) TerminateMatching(project string, labels map[string]string) (api.List[api.Sandbox], error) {
	return s.terminateWhere(func(r store.Sandbox) bool { return r.Project == project && r.Metadata.Has(labels) })
}

// TerminateWhere ends the sandboxes that match, by their project and the token that created them, and counts them.
func (s *Service) TerminateWhere(match func(project, token string) bool) (int, error) {
	ended, err := s.terminateWhere(func(r store.Sandbox) bool { return match(r.Project, r.CreatedBy) })
	return len(ended.Data), err
}

func (s *Service) leases() []*lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.live))
}

func (s *Service) terminateWhere(match func(store.Sandbox) bool) (api.List[api.Sandbox], error) {
	leases := slices.DeleteFunc(s.leases(), func(l *lease) bool { return !match(l.snapshot()) })
	slices.SortFunc(leases, func(a, b *lease) int { return cmp.Compare(b.id, a.id) })

	records, errs := make([]store.Sandbox, len(leases)), make([]error, len(leases))
	var ending sync.WaitGroup
	for i, l := range leases {
		ending.Go(func() { records[i], errs[i] = l.end(api.EndTerminated) })
	}
	ending.Wait()
	return store.Show(api.List[store.Sandbox]{Data: records}, s.show), errors.Join(errs...)
}

// Has reports whether a sandbox lives on this node.
func (s *Service) Has(id string) bool { return s.byID(id) != nil }

func (s *Service) find(project, id string) *lease {
	if l := s.byID(id); l != nil && l.project == project {
		return l
	}
	return nil
}

func (s *Service) byID(id string) *lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id]
}

func (s *Service) remember(l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[string]*lease{}
	}
	s.live[l.id] = l
}

func (s *Service) forget(l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, l.id)
}

func (s *Service) show(r store.Sandbox) api.Sandbox {
	shown := api.Sandbox{
		SandboxID: r.ID, ID: r.ID, State: r.State, EndReason: r.EndReason, Image: r.Image, SnapshotID: r.Snapshot, Workspace: r.Workspace,
		Network: r.Network, AllowHosts: r.AllowHosts, Blocked: api.Blocked{BlockedHosts: r.Blocked}, Features: r.Features, Renew: r.Renew, AutoPause: r.AutoPause, AutoResume: r.AutoResume, DenyHosts: r.DenyHosts, Ports: r.Ports, Metadata: r.Metadata,
		Resources: r.Resources, Enforced: r.Enforced, Usage: r.Usage,
		CreatedBy: r.CreatedBy, CreatedAt: r.CreatedAt, TimeoutAt: r.TimeoutAt, PausedAt: store.Optional(r.PausedAt), EndedAt: store.Optional(r.EndedAt),
	}
	if l := s.byID(r.ID); l != nil {
		shown.BlockedHosts = l.link.BlockedSince(time.Time{})
	}
	if shown.Metadata == nil {
		shown.Metadata = map[string]string{}
	}
	return shown
}
