package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"golang.org/x/net/http/httpguts"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
	"github.com/sublet-sh/sublet/internal/store"
)

// RuleSecret returns a secret as a header rule would get it now. The caller must keep it to its hosts, if it has any.
// One without hosts is the project's own, or one whose value any of its sandboxes could have.
func (g *Gate) RuleSecret(ctx context.Context, projectID, name string) (vault.Opened, error) {
	policy, err := g.Projects.Policy(ctx, projectID)
	if err != nil {
		return vault.Opened{}, err
	}
	secret, err := g.fetch(ctx, policy.Grants, name)
	switch {
	case api.CodeOf(err) == api.NotFound:
		err = api.Errorf(api.NotFound, "the project has no secret %s", name)
	case err != nil:
	case secret.Sealed || IsSSHOnly(policy, secret.Secret):
		err = api.Errorf(api.PermissionDenied, "the secret %s is an SSH key, and goes into no header", name)
	case !httpguts.ValidHeaderFieldValue(string(bytes.TrimSpace(secret.Value))):
		err = api.Errorf(api.InvalidArgument, "the secret %s is not one line of text, so no header can hold it", name)
	default:
		return secret, nil
	}
	return vault.Opened{}, err
}

// UseRules has the pass count the secrets of header rules, and refuses a rule that could not be applied.
// A secret need not exist yet, since each request looks it up again.
func (p *Pass) UseRules(ctx context.Context, set rules.Set) error {
	var names []string
	for _, rule := range set {
		for _, name := range rule.Secrets() {
			if !vault.ValidName(name) {
				return api.Errorf(api.InvalidArgument, "a header rule has a malformed reference; write it as %s",
					rules.Reference("service/key"))
			}
			secret, err := p.gate.RuleSecret(ctx, p.caller.Project, name)
			if err != nil && api.CodeOf(err) != api.NotFound {
				return err
			}
			if hosts, _ := egress.ParseList(secret.Hosts); secret.Hosts != nil && !rule.IsWithin(hosts) {
				return api.Errorf(api.PermissionDenied,
					"a header rule would send the secret %s to %s, which is not among its hosts", name, rule.Host())
			}
			names = append(names, name)
		}
	}
	return p.use(ctx, names...)
}

// RulesToSeal returns what to store of a sandbox's header rules.
func RulesToSeal(projectID, sandbox string, set rules.Set) vault.Text {
	encoded, _ := json.Marshal(set.Whole()) // which cannot fail for this type
	return vault.Text{SealedID: store.RulesOf(projectID, sandbox), Content: encoded}
}

// HeaderRules returns the stored rules of a sandbox of this node. A reset of the vault leaves it none.
func (g *Gate) HeaderRules(ctx context.Context, projectID, sandbox string) (rules.Set, error) {
	encoded, err := g.Vault.Unseal(ctx, store.RulesOf(projectID, sandbox))
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, vault.ErrReset) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored []api.HeaderRule
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return nil, err
	}
	return rules.Parse(stored, nil)
}
