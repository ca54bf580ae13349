package lease

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/uplink"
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
