// Package admission is the one gate for new sandboxes, processes and jobs.
//
// [Gate.Admit] checks the grants and fetches the secrets, and takes nothing.
// [Pass.Commit] then counts the uses in the transaction that stores the new
// object, so a call either runs and is counted, or does neither.
package admission

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/redact"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Gate admits calls. It is safe for concurrent use.
type Gate struct {
	Store    *store.Store
	Projects *project.Directory
	Vault    *vault.Vault
}

// A Pass lets one call go ahead.
type Pass struct {
	// Env is the call's variables, with its secrets in place.
	Env network.Env

	gate    *Gate
	caller  project.Caller
	secrets *mask.Set
	used    []string // the names of the secrets that it counts
	receipt store.Receipt
}

// Admit admits a call with the given variables, which takes one use of each named grant.
func (g *Gate) Admit(
	ctx context.Context, caller project.Caller, key store.Key, env map[string]string, takes ...api.GrantName,
) (*Pass, error) {
	// The call may have waited since its token was checked.
	policy, err := g.Projects.Policy(ctx, caller.Project)
	if err != nil {
		return nil, err
	}
	caller.Grants = policy.Grants
	p := &Pass{gate: g, caller: caller, receipt: store.Receipt{Key: key}}
	if p.secrets, err = g.Vault.Masks(ctx, caller.Project); err != nil {
		return nil, err
	}
	for _, name := range takes {
		if err = p.take(ctx, name, 1); err != nil {
			return nil, err
		}
	}
	if p.Env, err = g.Resolve(ctx, caller.Project, env); err != nil {
		return nil, err
	}
	return p, p.use(ctx, secretsOf(p.Env)...)
}

// StillHolds refuses a project that has lost a grant since a call was admitted.
func (g *Gate) StillHolds(ctx context.Context, projectID string, name api.GrantName) error {
	policy, err := g.Projects.Policy(ctx, projectID)
	if err == nil {
		_, err = policy.Grants.Find(name)
	}
	return err
}

// AdmitLogin admits a job on an SSH host.
func (g *Gate) AdmitLogin(ctx context.Context, caller project.Caller, key store.Key, hostRef string) (*Pass, error) {
	p, err := g.Admit(ctx, caller, key, nil, api.GrantRun)
	if err != nil {
		return nil, err
	}
	_, secret, err := g.Login(ctx, caller.Project, hostRef)
	if err != nil {
		return nil, err
	}
	return p, p.use(ctx, secret.Name)
}

// use counts secrets, each once however often the call names it.
func (p *Pass) use(ctx context.Context, secrets ...string) error {
	if len(secrets) == 0 {
		return nil
	}
	p.used = slices.Compact(slices.Sorted(slices.Values(append(p.used, secrets...))))
	p.receipt.Uses = slices.DeleteFunc(p.receipt.Uses, func(u store.Use) bool { return u.Grant == api.GrantSecrets })
	return p.take(ctx, api.GrantSecrets, len(p.used))
}

func (p *Pass) take(ctx context.Context, name api.GrantName, count int) error {
	terms, err := p.caller.Grants.Find(name)
	if err != nil || terms.Limit == nil {
		return err
	}
	use := project.UseOf(terms, count)
	p.receipt.Uses = append(p.receipt.Uses, use)
	// Only the commit decides. This saves a sandbox for a call that is bound to be refused.
	return p.gate.checkLeft(ctx, use)
}

func (g *Gate) checkLeft(ctx context.Context, use store.Use) error {
	current, err := g.Store.Grant(ctx, use.Project, use.Grant)
	if errors.Is(err, store.ErrNotFound) {
		return project.MissingGrantError(use.Project, use.Grant)
	}
	if err == nil && current.Limit != nil && *project.ShowGrant(current).Remaining < use.Count {
		return project.SpentGrantError(current, use.Count)
	}
	return err
}

// mask hides the secrets that the caller has written out, for a record that the caller can read.
func (p *Pass) mask(text string) string { return maskCovered(p.secrets, p.caller.Grants, text) }

// Label returns what a record keeps of a command.
func (p *Pass) Label(command string) string { return process.Label(redact.Text(p.mask(command))) }

// Metadata returns what a record keeps of its labels.
func (p *Pass) Metadata(labels map[string]string) map[string]string {
	kept := maps.Clone(labels)
	for name, value := range kept {
		// A part of a value, such as a database's name in JSON, may well be what callers search by.
		kept[name] = maskCovered(p.secrets.Wholes(), p.caller.Grants, value)
	}
	return kept
}

// Commit calls save, which must store the receipt with the new object. The
// object must be known to its service by now: then either this sees that the
// token was revoked, or the revocation sees the object.
func (p *Pass) Commit(event api.Event, save func(store.Receipt) error) error {
	if err := context.Cause(p.caller.Valid); err != nil {
		return err
	}
	p.receipt.Events = append([]api.Event{event}, useEvents(event, p.used)...)
	err := save(p.receipt)
	if spent, ok := errors.AsType[*store.SpentError](err); ok {
		err = p.gate.checkLeft(context.Background(), spent.Use)
		if err == nil {
			err = &api.Error{
				Code: api.QuotaExceeded, Message: spent.Error() + ", or was a moment ago; try again", RetryAfter: 1,
			}
		}
	}
	return err
}

// UseEvents returns the events for the secrets of an env that a subject is given again, with no new admission.
func UseEvents(subject api.Event, env network.Env) []api.Event {
	return useEvents(subject, secretsOf(env))
}

func useEvents(event api.Event, secrets []string) (events []api.Event) {
	event.Kind = api.KindSecretUse
	event.Outcome = api.OutcomeOK
	event.Command = ""
	event.Arguments = nil
	for _, event.Secret = range secrets {
		events = append(events, event)
	}
	return events
}

// Receipt returns what was committed, so that it can be undone.
func (p *Pass) Receipt() store.Receipt { return p.receipt }
