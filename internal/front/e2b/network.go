package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/op"
)

// allTraffic is how E2B says every address.
const allTraffic = "0.0.0.0/0"

type network struct {
	AllowOut      []string `json:"allowOut,omitempty"`
	DenyOut       []string `json:"denyOut,omitempty"`
	PublicTraffic *bool    `json:"allowPublicTraffic,omitempty"`
	MaskHost      string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts    []int    `json:"httpsPorts,omitempty"`

	Rules map[string][]struct {
		Transform map[string]json.RawMessage `json:"transform"`
	} `json:"rules,omitempty"`
	EgressProxy map[string]json.RawMessage `json:"egressProxy,omitempty"`
	DNSServers  []string                   `json:"dnsServers,omitempty"`
}

// check refuses what would be unsafe to pass over.
func (n network) check() error {
	for _, rules := range n.Rules {
		for _, rule := range rules {
			if len(rule.Transform) > 0 {
				return lacking("transforms of requests", `store the key with "sublet secret set --hosts", and pass its vault:// reference in envs`)
			}
		}
	}
	if len(n.EgressProxy) > 0 || n.DNSServers != nil {
		return lacking("egressProxy or dnsServers", "its own relay resolves names and dials, so leave them out")
	}
	return nil
}

// reach returns E2B's settings as ours. There, what is allowed wins over what is denied, and the default is a network.
func (n network) reach(internet *bool, grants project.Grants) (on bool, lists api.Narrowing) {
	lists = api.Narrowing{AllowHosts: slices.Clone(n.AllowOut), DenyHosts: n.DenyOut}
	switch closed := internet != nil && !*internet; {
	case closed && len(n.AllowOut) == 0:
		return false, api.Narrowing{}
	case slices.Contains(n.AllowOut, allTraffic):
		lists.AllowHosts = append(lists.AllowHosts, "*")
	case closed || slices.Contains(n.DenyOut, allTraffic):
		lists.AllowHosts = append([]string{}, n.AllowOut...)
	case len(n.AllowOut) == 0:
		lists.AllowHosts = nil
	case len(n.DenyOut) > 0:
		lists.AllowHosts = append(lists.AllowHosts, "*")
	}
	return grants.Has(api.GrantEgress), lists
}

func (n network) ports() (settings api.PortSettings, given bool) {
	settings = api.PortSettings{Private: n.PublicTraffic != nil && !*n.PublicTraffic, Host: n.MaskHost, HTTPSPorts: mapped(n.HTTPSPorts, strconv.Itoa)}
	return settings, settings.Private || settings.Host != "" || len(settings.HTTPSPorts) > 0
}

func networkOf(s api.Sandbox) network {
	n := network{AllowOut: slices.DeleteFunc(slices.Clone(s.AllowHosts), func(host string) bool { return host == "*" }), DenyOut: s.DenyHosts, MaskHost: s.Ports.Host}
	if s.Ports.Private {
		n.PublicTraffic = new(false)
	}
	for _, text := range s.Ports.HTTPSPorts {
		port, _ := strconv.Atoi(text) // it was checked as it was set
		n.HTTPSPorts = append(n.HTTPSPorts, port)
	}
	return n
}

func (o *order) setNetwork(ctx context.Context) (int, any, error) {
	var update struct {
		network
		Internet *bool `json:"allow_internet_access"`
	}
	err := decode(o.body, &update)
	if err = cmp.Or(err, update.check()); err == nil {
		request := api.SetSandboxNetworkRequest{InSandbox: o.InSandbox, Clear: true} // in this API, an update replaces all
		request.Network, request.Narrowing = update.reach(update.Internet, o.Grants)
		_, err = op.Invoke[api.Sandbox](ctx, o.Call, "rent_set_network", request)
	}
	return http.StatusNoContent, nil, err
}
