package lease

import (
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetNetwork changes what a live sandbox may reach. Turning its network on takes a use of the grant.
func (s *Service) SetNetwork(
	ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest,
) (api.Sandbox, error) {
	if err := network.CheckNarrowing(r.Narrowing); err != nil {
		return api.Sandbox{}, err
	}
	h, err := s.acquireRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer h.release()
	if err := h.lease.setNetwork(ctx, caller, r); err != nil {
		return api.Sandbox{}, err
	}
	return s.show(h.current()), nil
}

// updatedReach keeps what a request leaves out, so that nothing is opened by omission.
func updatedReach(reach store.Reach, r api.SetSandboxNetworkRequest) (store.Reach, error) {
	reach.Network = r.Network
	if r.Clear || r.DenyHosts != nil {
		reach.DenyHosts = r.DenyHosts
	}
	if r.Clear || r.AllowHosts != nil {
		reach.AllowHosts = r.AllowHosts
		return reach, nil
	}
	// The kept list would overrule the new one without a word.
	namesHost := func(entry string) bool { return strings.TrimSpace(entry) != "*" }
	if reach.Network && len(r.DenyHosts) > 0 && slices.ContainsFunc(reach.AllowHosts, namesHost) {
		return reach, api.Errorf(api.InvalidArgument,
			"the sandbox has an allow_hosts, which wins over deny_hosts; "+
				"pass allow_hosts too, with the hosts that it is to keep")
	}
	return reach, nil
}

func (l *lease) setNetwork(ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	if record.State != api.StateRunning {
		return notRunningError(record)
	} else if record.OnDisk {
		return errInterrupted
	}
	reach, err := updatedReach(record.Reach, r)
	if err != nil {
		return err
	}
	var takes []api.GrantName
	if reach.Network && !record.Network {
		takes = append(takes, api.GrantEgress)
	}
	pass, err := l.service.Gate.Admit(ctx, caller, store.Key{}, nil, takes...)
	if err != nil {
		return err
	}
	save := func(receipt store.Receipt) error { return l.service.Store.SetReach(l.id, reach, receipt) }
	err = l.sandbox().Link.SetNetwork(ctx, network.Reach(reach), func() error {
		return pass.Commit(caller.Event(api.KindNetworkSet), save)
	})
	if err == nil {
		record.Reach = reach
		l.set(record)
	}
	return err
}
