package provision

import (
	"context"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
	"github.com/sublet-sh/sublet/internal/store"
)

// A controller is the [network.Controller] of one sandbox. It is the node's only way to policy, secrets and the trail.
type controller struct {
	*Provisioner
	subject api.Event
}

func (c *controller) Egress() (egress.List, time.Time, error) {
	policy, err := c.Projects.Policy(context.Background(), c.subject.ProjectID)
	if err != nil {
		return nil, time.Time{}, err
	}
	grant, err := policy.Grants.Find(api.GrantEgress)
	return policy.Hosts, grant.ExpiresAt, err
}

func (c *controller) Secret(name string) (network.Secret, error) {
	secret, err := c.Gate.Secret(context.Background(), c.subject.ProjectID, api.VaultScheme, name)
	return network.Secret{Value: secret.Value, Confinement: secret.Confinement}, err
}

func (c *controller) RuleSecret(name string) (network.Secret, error) {
	secret, err := c.Gate.RuleSecret(context.Background(), c.subject.ProjectID, name)
	return network.Secret{Value: secret.Value, Confinement: secret.Confinement}, err
}

func (c *controller) HeaderRules() (rules.Set, error) {
	if c.subject.SandboxID == "" {
		return nil, nil
	}
	return c.Gate.HeaderRules(context.Background(), c.subject.ProjectID, c.subject.SandboxID)
}

func (c *controller) AgentKey(name string) (ssh.Signer, error) {
	return c.Gate.AgentKey(context.Background(), c.subject.ProjectID, name)
}

func (c *controller) Mask(text string) (string, error) {
	return c.Gate.Mask(context.Background(), c.subject.ProjectID, text)
}

func (c *controller) Record(e api.Event) error {
	e.ProjectID = c.subject.ProjectID
	e.TokenID = c.subject.TokenID
	e.SandboxID = c.subject.SandboxID
	e.JobID = c.subject.JobID
	return c.Store.Record(c.Audit.Scrub(e))
}

func (c *controller) Blocks(ctx context.Context, limit int) ([]api.Event, error) {
	filter := api.EventFilter{Kind: api.KindNetworkBlock, SandboxID: c.subject.SandboxID, JobID: c.subject.JobID}
	events, err := c.Store.Events(ctx, store.EventQuery{EventFilter: filter}, api.Page{Limit: limit})
	return events.Data, err
}

// ReachOf returns what a request asks for, and the grants that this takes beside the given one.
func ReachOf(r api.Reach, base api.GrantName) (store.Reach, []api.GrantName) {
	// The lists are kept without a network too, for when it is turned on.
	reach := store.Reach{Network: r.Network != nil && *r.Network, AllowHosts: r.AllowHosts, DenyHosts: r.DenyHosts}
	if !reach.Network {
		return reach, []api.GrantName{base}
	}
	return reach, []api.GrantName{base, api.GrantEgress}
}

// pinHostKeys writes the keys of a project's SSH hosts to a sandbox's known_hosts.
func (p *Provisioner) pinHostKeys(ctx context.Context, guest *guestclient.Client, project string) error {
	policy, err := p.Projects.Policy(ctx, project)
	if err != nil || len(policy.SSHHosts) == 0 {
		return err
	}
	var lines strings.Builder
	for _, host := range policy.SSHHosts {
		keys, err := sshrun.ParseHostKeys(host.HostKey)
		if err != nil {
			return err
		}
		lines.WriteString(keys.KnownAs(host.Address))
	}
	request := api.UploadFileRequest{AtPath: api.AtPath{Path: image.KnownHosts, Sudo: true}}
	_, err = guest.Upload(ctx, request, strings.NewReader(lines.String()))
	return err
}
