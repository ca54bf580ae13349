// Package lease keeps rented sandboxes: it admits them, ends them when their
// time is up, and runs commands in them.
//
// A live sandbox is a lease in memory and a record in the store, which is
// written before a change is acknowledged. After a restart, [Service.Recover]
// makes the leases again from the records and the jails that still run.
package lease

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Service keeps all projects' sandboxes. It is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Supply     *supply.Supply
	Workspaces *workspace.Service
	Gate       *admission.Gate
	Masks      *masks.Keeper
	Links      *uplink.Service
	Audit      *audit.Trail
	Repeats    *admission.Idempotency
	Slots      *admission.Slots
	Logs       process.Logs
	Unrecorded process.UnrecordedEnds
	// KeepPaused is how long a sandbox may stay paused.
	KeepPaused time.Duration

	mu   sync.Mutex // never held while a lease's is taken
	live map[string]*lease
	// cpuSeconds is by project, since the server started.
	cpuSeconds map[string]float64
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
	unrecorded := s.unrecordedEnds()
	records, err := s.Store.Sandboxes(ctx, project, r)
	for i, record := range records.Data {
		if final, ended := unrecorded[record.ID]; ended {
			records.Data[i] = final
		}
	}
	if r.State == "" || r.State == api.StateRunning || r.State == api.StatePaused {
		records.Data = slices.DeleteFunc(records.Data, func(record store.Sandbox) bool { return !isLive(record) })
	}
	return store.Show(records, s.show), err
}

// unrecordedEnds returns, by id, the sandboxes that have ended while the store may still have them as live.
func (s *Service) unrecordedEnds() map[string]store.Sandbox {
	ends := map[string]store.Sandbox{}
	for _, l := range s.leases() {
		if final := l.final.Load(); final != nil {
			ends[l.id] = *final
		}
	}
	return ends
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

func (s *Service) leases() []*lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.live))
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

// Live returns the record of a sandbox that has not ended. It is no call on it, and renews nothing.
func (s *Service) Live(id string) (store.Sandbox, bool) {
	l := s.byID(id)
	if l == nil {
		return store.Sandbox{}, false
	}
	record := l.snapshot()
	return record, isLive(record)
}

// LiveIDs returns, by project, the ids of this node's sandboxes whose end is not on record.
func (s *Service) LiveIDs() map[string][]string {
	ids := map[string][]string{}
	for _, l := range s.leases() {
		ids[l.project] = append(ids[l.project], l.id)
	}
	return ids
}

// ProjectOf returns whose a sandbox is, or [store.ErrNotFound].
func (s *Service) ProjectOf(ctx context.Context, id string) (string, error) {
	if l := s.byID(id); l != nil {
		return l.project, nil
	}
	return s.Store.ProjectOfSandbox(ctx, id)
}
