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

	Rules       hostRules                  `json:"rules,omitempty"`
	EgressProxy map[string]json.RawMessage `json:"egressProxy,omitempty"`
	DNSServers  []string                   `json:"dnsServers,omitempty"`
}

// check refuses what would be unsafe to pass over.
func (n network) check() error {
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
	if err = cmp.Or(err, update.check()); err != nil {
		return 0, nil, err
	}
	request := api.SetEgressRequest{InSandbox: o.InSandbox}
	request.Network, request.Narrowing = update.reach(update.Internet, o.Grants)
	if request.HeaderRules, err = update.Rules.ours(); err == nil {
		_, err = op.Invoke[api.Egress](ctx, o.Call, "set_egress", request)
	}
	return http.StatusNoContent, nil, err
}

// setPorts gives a new sandbox the settings that its creation does not take. If that fails, it ends the sandbox.
func (o *order) setPorts(ctx context.Context, n network) error {
	settings, given := n.ports()
	if !given {
		return nil
	}
	request := api.SetPortsRequest{InSandbox: o.InSandbox, PortSettings: settings}
	_, err := op.Invoke[api.Sandbox](ctx, o.Call, "set_ports", request)
	if err != nil {
		o.abandon(ctx, o.SandboxID)
	}
	return err
}

// rules returns the sandbox's rules, without their values.
func (o *order) rules(ctx context.Context) (hostRules, error) {
	egress, err := op.Invoke[api.Egress](ctx, o.Call, "get_egress", o.InSandbox)
	return hostRulesOf(egress.HeaderRules), err
}
