package lease

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetNetwork changes what a live sandbox may reach. Turning its network on takes a use of the grant.
func (s *Service) SetNetwork(ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest) (api.Sandbox, error) {
	if err := uplink.CheckHosts(r.AllowHosts); err != nil {
		return api.Sandbox{}, err
	}
	v, err := s.visitRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer v.leave()
	var reach store.Reach
	if r.Network {
		reach = store.Reach{Network: true, AllowHosts: r.AllowHosts}
	}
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

// ProjectOf returns whose a sandbox is, or [store.ErrNotFound].
func (s *Service) ProjectOf(ctx context.Context, id string) (string, error) {
	if l := s.byID(id); l != nil {
		return l.project, nil
	}
	return s.Store.ProjectOfSandbox(ctx, id)
}

// Dial connects to a port for a visitor from the web, whose traffic renews no lease.
func (s *Service) Dial(ctx context.Context, at api.InPort) (jail.Tunnel, error) {
	l := s.byID(at.SandboxID)
	if l == nil {
		return nil, jail.ErrGone
	}
	if record := l.snapshot(); record.State != api.StateRunning {
		return nil, notRunningError(record)
	}
	return l.jail.Dial(ctx, uint16(at.Port))
}
