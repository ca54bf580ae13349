package masks

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// backfill gives masks, once, to the holders and live sandboxes from before masks were stored. Nothing says
// which values each of them had, so each gets all that its project can have had.
func (k *Keeper) backfill(ctx context.Context, projects *project.Directory) error {
	if done, err := k.store.Backfilled(ctx); done || err != nil {
		return err
	}
	holders, err := k.allHolders(ctx)
	if err != nil {
		return err
	}
	for id, ofProject := range holders {
		policy, err := projects.Policy(ctx, id)
		if err != nil {
			return err
		}
		if err := k.group(id).backfillHolders(ctx, policy, ofProject); err != nil {
			return err
		}
	}
	return k.store.SetBackfilled()
}

// allHolders returns this node's holders and live sandboxes, by project.
func (k *Keeper) allHolders(ctx context.Context) (map[string][]Holder, error) {
	holders := map[string][]Holder{}
	workspaces, workspacesErr := k.store.AllWorkspaces(ctx)
	for _, w := range workspaces {
		holders[w.Project] = append(holders[w.Project], holderOf(w))
	}
	snapshots, snapshotsErr := k.store.AllSnapshots(ctx)
	for _, s := range snapshots {
		holders[s.Project] = append(holders[s.Project], Holder(s.ID))
	}
	sandboxes, sandboxesErr := k.store.LiveSandboxes(ctx)
	for _, s := range sandboxes {
		holders[s.Project] = append(holders[s.Project], Holder(s.ID))
	}
	return holders, errors.Join(workspacesErr, snapshotsErr, sandboxesErr)
}

func (g *group) backfillHolders(ctx context.Context, policy *project.Policy, holders []Holder) error {
	values, err := g.valuesGiven(ctx, policy)
	if err != nil || len(values) == 0 {
		return err
	}
	// Half the room is left for new values. The shortest come first, since that masks the most.
	slices.SortFunc(values, func(a, b value) int { return cmp.Compare(len(a.text), len(b.text)) })
	masks := set{}
	size := 0
	for _, v := range values {
		size += len(v.text)
		if size <= maxBytes/2 {
			masks[v] = true
		} else {
			slog.Warn("the project's secrets are too large to mask them all in what it has from before the upgrade",
				"project", g.project, "unmasked", v.name)
		}
	}
	content := masks.encode()
	for _, h := range holders {
		if err := g.vault.Seal(g.store.PutSealed, vault.Text{SealedID: g.recordOf(h), Content: content}); err != nil {
			return err
		}
	}
	return nil
}

// valuesGiven returns the present values that the project's sandboxes can have been given.
// No other may reach a guest: a key that stays outside must, and a mask would confirm a guess at one beyond the grant.
func (g *group) valuesGiven(ctx context.Context, policy *project.Policy) (values []value, err error) {
	secrets, err := g.store.SecretsOf(ctx, g.project)
	if err != nil {
		return nil, err
	}
	secrets = slices.DeleteFunc(secrets, func(s store.Secret) bool {
		return s.Hosts != nil || admission.CheckScheme(policy, s, api.VaultScheme) != nil
	})
	if len(secrets) == 0 {
		return nil, nil
	}
	used, complete, err := g.store.UsedSecrets(ctx, policy.Project)
	if err != nil {
		return nil, err
	}
	terms, refusal := policy.Grants.Find(api.GrantSecrets)
	for _, secret := range secrets {
		granted := refusal == nil && project.GrantCovers(terms, secret.Name)
		if !used[secret.Name] && (complete || !granted) {
			continue
		}
		opened, err := g.vault.Open(ctx, g.project, secret.Name)
		if err == nil {
			values = append(values, value{secret.Name, string(opened.Value)})
		} else if opened.ID == "" { // it could not be read. A damaged one has no value to hide.
			return nil, err
		}
	}
	return values, nil
}
