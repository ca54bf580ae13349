// Package lease is the policy for rented sandboxes: it admits them, ends them when their time is up,
// and runs commands in them.
//
// A rented sandbox is a lease in memory and a record in the store. After a restart, [Service.Recover]
// makes the leases again from the records, and adopts the sandboxes that still run.
package lease

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/store"
)

// A Service keeps all projects' sandboxes. It is safe for concurrent use.
type Service struct {
	Store       *store.Store
	Provisioner *provision.Provisioner
	Gate        *admission.Gate
	Idempotency *admission.Idempotency
	Slots       *admission.Slots
	Audit       *audit.Trail
	Cluster     *cluster.Member
	Logs        process.Logs
	Ends        provision.Ends
	// KeepPaused is how long a sandbox with no name may stay paused, and KeepMemory how long an idle one keeps its memory.
	KeepPaused, KeepMemory time.Duration

	live   provision.Registry[store.Sandbox, *lease]
	naming admission.Turns

	cpuMu sync.Mutex
	// cpuSeconds is by project, since the server started.
	cpuSeconds map[string]float64
}

// Get returns a sandbox, live or ended.
func (s *Service) Get(ctx context.Context, project, id string) (api.Sandbox, error) {
	h, err := s.acquire(ctx, project, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer h.release()
	if h.record.OnDisk && isLive(h.record) {
		h.record.Usage.DiskBytes = &h.record.KeptBytes
	} else if h.checkNotEnded() == nil {
		h.record.Usage = h.lease.sandbox().Usage()
	}
	return s.show(h.record), nil
}

// List returns a project's sandboxes.
func (s *Service) List(ctx context.Context, project string, r api.ListSandboxesRequest) (api.List[api.Sandbox], error) {
	query := func() (api.List[store.Sandbox], error) { return s.Store.Sandboxes(ctx, project, r) }
	matches := func(record store.Sandbox) bool {
		switch r.State {
		case "":
			return isLive(record)
		case api.StateRunning, api.StatePaused:
			return record.State == r.State
		default:
			return true
		}
	}
	records, err := s.live.List(query, func(record store.Sandbox) string { return record.ID }, matches)
	return store.Show(records, s.show), err
}

// Extend makes a lease run out a given time from now.
func (s *Service) Extend(ctx context.Context, project string, r api.ExtendSandboxRequest) (api.Sandbox, error) {
	h, err := s.acquireRunning(ctx, project, r.SandboxID)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer h.release()
	record, err := h.lease.extend(r.TimeoutS)
	return s.show(record), err
}

// Has reports whether a sandbox lives on this node.
func (s *Service) Has(id string) bool { return s.live.Get(id) != nil }

func (s *Service) find(project, id string) *lease {
	if l := s.live.Get(id); l != nil && l.project == project {
		return l
	}
	return nil
}

func (s *Service) show(r store.Sandbox) api.Sandbox {
	shown := api.Sandbox{
		SandboxID: r.ID, ID: r.ID, Name: r.Name, State: r.State, EndReason: r.EndReason, Metadata: r.Metadata,
		Image: r.Image, SnapshotID: r.Snapshot, Workspace: r.Workspace, Mounts: r.Mounts, Features: r.Features,
		Template: cmp.Or(r.Snapshot, r.Image), StartedAt: r.CreatedAt, Isolation: r.Isolation,
		Network: r.Network, AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts, Ports: r.Ports,
		Blocked: api.Blocked{BlockedHosts: r.Blocked},
		Renew:   r.Renew, Sleeps: r.Sleeps, AutoPause: r.AutoPause, AutoResume: r.AutoResume,
		Resources: r.Resources, Enforced: r.Enforced, Usage: r.Usage,
		CreatedBy: r.CreatedBy, CreatedAt: r.CreatedAt, TimeoutAt: r.TimeoutAt,
		PausedAt: store.Optional(r.PausedAt), EndedAt: store.Optional(r.EndedAt),
	}
	shown.Entrypoint = r.Entrypoint
	shown.User, shown.Cwd = s.defaultsOf(r)
	if l := s.live.Get(r.ID); l != nil {
		shown.BlockedHosts = l.sandbox().Link.BlockedSince(time.Time{})
	}
	if isLive(r) {
		shown.Note = r.Untold
	}
	if isPaused(r) {
		shown.Keep = api.KeepMemory
		if r.OnDisk && !r.Hibernated {
			shown.Keep = api.KeepFiles
		}
	}
	if shown.Metadata == nil {
		shown.Metadata = map[string]string{}
	}
	return shown
}

// Live returns the record of a sandbox that has not ended. It is no call on it, and renews nothing.
func (s *Service) Live(id string) (store.Sandbox, bool) {
	l := s.live.Get(id)
	if l == nil {
		return store.Sandbox{}, false
	}
	record := l.Record()
	return record, isLive(record)
}

// LiveIDs returns, by project, the ids of this node's sandboxes whose end is not on record.
func (s *Service) LiveIDs() map[string][]string {
	ids := map[string][]string{}
	for _, l := range s.live.All() {
		ids[l.project] = append(ids[l.project], l.id)
	}
	return ids
}

// ProjectOf returns whose a sandbox is, or [store.ErrNotFound].
func (s *Service) ProjectOf(ctx context.Context, id string) (string, error) {
	if l := s.live.Get(id); l != nil {
		return l.project, nil
	}
	return s.Store.ProjectOfSandbox(ctx, id)
}
