package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/store"
)

// maxHosts is the limit of [api.Network.AllowHosts].
const maxHosts = 1000

// AllowHost adds an entry to a project's allow_hosts, unless it is there.
func (s *Service) AllowHost(ctx context.Context, caller project.Caller, r api.HostRequest) (api.Network, error) {
	if err := network.CheckHosts([]string{r.Host}); err != nil {
		return api.Network{}, err
	}
	return s.changeHosts(ctx, caller, r.ProjectID, func(hosts []string) ([]string, error) {
		switch {
		case slices.ContainsFunc(hosts, sameEntry(r.Host)):
			return hosts, nil
		case len(hosts) >= maxHosts:
			return nil, api.Errorf(api.TooLarge, "allow_hosts has its limit of %d entries; remove some, or use *.name",
				maxHosts)
		}
		return append(hosts, strings.TrimSpace(r.Host)), nil
	})
}

// RemoveHost takes an entry out of a project's allow_hosts.
func (s *Service) RemoveHost(ctx context.Context, caller project.Caller, r api.HostRequest) (api.Network, error) {
	return s.changeHosts(ctx, caller, r.ProjectID, func(hosts []string) ([]string, error) {
		if !slices.ContainsFunc(hosts, sameEntry(r.Host)) {
			return nil, api.Errorf(api.NotFound,
				"the project's allow_hosts has no such entry; give it as the network policy has it")
		}
		return slices.DeleteFunc(hosts, sameEntry(r.Host)), nil
	})
}

func sameEntry(host string) func(string) bool {
	return func(entry string) bool { return strings.EqualFold(strings.TrimSpace(entry), strings.TrimSpace(host)) }
}

// changeHosts reads and writes in one transaction, so that no change undoes another.
func (s *Service) changeHosts(
	ctx context.Context, caller project.Caller, id string, change func([]string) ([]string, error),
) (changed api.Network, err error) {
	err = s.update(ctx, caller, id, func(p *store.Project) (err error) {
		p.Network.AllowHosts, err = change(p.Network.AllowHosts)
		changed = showNetwork(p.Network)
		return err
	})
	return changed, err
}
