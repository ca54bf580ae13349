package lease

import (
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetNetwork changes what a live sandbox may reach. Turning its network on takes a use of the grant.
func (s *Service) SetNetwork(
	ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest,
) (api.Sandbox, error) {
	record, err := s.changeNetwork(ctx, caller, r, nil)
	if err != nil {
		return api.Sandbox{}, err
	}
	return s.show(record), nil
}

// SetEgress replaces what a live sandbox may reach, and its header rules with it.
func (s *Service) SetEgress(ctx context.Context, caller project.Caller, r api.SetEgressRequest) (api.Egress, error) {
	reach := api.SetSandboxNetworkRequest{
		InSandbox: r.InSandbox, Network: r.Network, Narrowing: r.Narrowing, Clear: true,
	}
	record, err := s.changeNetwork(ctx, caller, reach, &r.HeaderRules)
	if err != nil {
		return api.Egress{}, err
	}
	return s.egressOf(ctx, record)
}

// Egress returns a sandbox's network settings and header rules. It wakes no sandbox.
func (s *Service) Egress(ctx context.Context, project, id string) (api.Egress, error) {
	h, err := s.peek(ctx, project, id)
	if err != nil {
		return api.Egress{}, err
	}
	return s.egressOf(ctx, h.record)
}

func (s *Service) egressOf(ctx context.Context, r store.Sandbox) (api.Egress, error) {
	set, err := s.Gate.HeaderRules(ctx, r.Project, r.ID)
	lists := api.Narrowing{AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts}
	return api.Egress{Network: r.Network, Narrowing: lists, HeaderRules: set.Shown()}, err
}

// changeNetwork leaves the header rules alone if newRules is nil.
func (s *Service) changeNetwork(
	ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest, newRules *[]api.HeaderRule,
) (store.Sandbox, error) {
	if err := network.CheckNarrowing(r.Narrowing); err != nil {
		return store.Sandbox{}, err
	}
	h, err := s.acquireRunning(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return store.Sandbox{}, err
	}
	defer h.release()
	err = h.lease.setNetwork(ctx, caller, r, newRules)
	return h.current(), err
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

func (l *lease) setNetwork(
	ctx context.Context, caller project.Caller, r api.SetSandboxNetworkRequest, newRules *[]api.HeaderRule,
) error {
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
	event := caller.Event(api.KindNetworkSet)
	event.SandboxID = l.id
	commit := func() error { return pass.Commit(event, save) }
	if newRules != nil {
		set, err := l.admitRules(ctx, pass, *newRules)
		if err != nil {
			return err
		}
		save = l.service.Gate.Vault.WithReceipt(save, admission.RulesToSeal(l.project, l.id, set))
		commit = l.withRules(ctx, set, commit)
	}
	if err := l.sandbox().Link.SetNetwork(ctx, network.Reach(reach), commit); err != nil {
		return err
	}
	record.Reach = reach
	l.set(record)
	return nil
}

func (l *lease) admitRules(ctx context.Context, pass *admission.Pass, given []api.HeaderRule) (rules.Set, error) {
	present, _ := l.service.Gate.HeaderRules(ctx, l.project, l.id) // damaged ones must be replaceable
	set, err := rules.Parse(given, present)
	if err != nil {
		return nil, err
	}
	return set, pass.UseRules(ctx, set)
}

// withRules returns a function like commit, which must store the rules, that also puts them in force.
func (l *lease) withRules(ctx context.Context, set rules.Set, commit func() error) func() error {
	return func() error { return l.sandbox().Link.SetHeaderRules(ctx, set, commit) }
}
