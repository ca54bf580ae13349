package lease

import (
	"context"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetNetwork changes what a live sandbox may reach. Turning its network on takes a use of the grant.
func (s *Service) SetNetwork(ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest) (api.Sandbox, error) {
	if err := uplink.CheckNarrowing(r.Narrowing); err != nil {
		return api.Sandbox{}, err
	}
	v, err := s.visitRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer v.leave()
	reach, _ := uplink.ReachOf(api.Reach{Network: &r.Network, Narrowing: r.Narrowing}, api.GrantRent)
	if err := v.lease.setNetwork(ctx, caller, reach); err != nil {
		return api.Sandbox{}, err
	}
	return s.show(v.current()), nil
}

func (l *lease) setNetwork(ctx context.Context, caller project.Caller, reach store.Reach) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record.State != api.StateRunning {
		return notRunningError(l.record)
	}
	var takes []api.GrantName
	if reach.Network && !l.record.Network {
		takes = append(takes, api.GrantEgress)
	}
	pass, err := l.service.Gate.Admit(ctx, caller, store.Key{}, nil, takes...)
	if err != nil {
		return err
	}
	err = l.link.SetNetwork(ctx, reach, func() error {
		return pass.Commit(caller.Event(api.KindNetworkSet), func(receipt store.Receipt) error { return l.service.Store.SetReach(l.id, reach, receipt) })
	})
	if err == nil {
		l.record.Reach = reach
	}
	return err
}

// subject returns the ids that the events of a lease's link carry.
func (l *lease) subject() api.Event {
	return api.Event{ProjectID: l.project, TokenID: l.record.CreatedBy, SandboxID: l.id}
}

// SetPorts changes how visitors reach a sandbox's ports.
func (s *Service) SetPorts(ctx context.Context, project string, r api.SetPortsRequest) (api.Sandbox, error) {
	if strings.ContainsFunc(r.Host, func(c rune) bool { return c <= ' ' || c > '~' || c == '/' }) {
		return api.Sandbox{}, api.Errorf(api.InvalidArgument, "host must be a name with an optional port, such as localhost:${PORT}")
	}
	for _, text := range r.HTTPSPorts {
		if port, err := strconv.ParseUint(text, 10, 16); err != nil || text[0] == '0' || port == 0 {
			return api.Sandbox{}, api.Errorf(api.InvalidArgument, "https_ports must be numbers from 1 to 65535")
		}
	}
	return s.change(ctx, project, r.SandboxID, func(l *lease) error {
		record := l.record
		record.Ports = r.PortSettings
		err := s.Store.UpdateSandbox(record)
		if err == nil {
			l.record = record
		}
		return err
	})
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

// LiveIDs returns, by project, the ids of the sandboxes that have not ended.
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

// Wake readies a sandbox for a visitor, and refuses one that is paused and does not resume by itself.
func (s *Service) Wake(id string) error {
	l := s.byID(id)
	if l == nil {
		return jail.ErrGone
	}
	_, err := l.awake()
	return err
}

// Dial connects to a port for a visitor from the web, whose traffic renews no lease.
func (s *Service) Dial(ctx context.Context, at api.InPort) (jail.Tunnel, error) {
	l := s.byID(at.SandboxID)
	if l == nil {
		return nil, jail.ErrGone
	}
	return l.jail.Dial(ctx, uint16(at.Port))
}
