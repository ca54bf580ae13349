package vault

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	projectPrefix    = api.ProjectSecretService + "/"
	maxMetadataBytes = 8 << 10
)

var (
	errNoProjectSecret = api.Errorf(api.NotFound, "the project has no secret with that id or name")
	errOperators       = api.Errorf(api.PermissionDenied, "the secret is the operator's, who alone can change it")
)

// ProjectSecrets is the part of the vault that a project's tokens have: the secrets of [api.ProjectSecretService]
// that its grant covers. They can see the records of all those, and change only the ones that the project owns.
type ProjectSecrets struct {
	vault  *Vault
	grants project.Grants
}

// For returns the part of the project that has the given grants.
func (v *Vault) For(grants project.Grants) ProjectSecrets { return ProjectSecrets{v, grants} }

// ProjectSecretName returns the vault's name for what a project's token calls a secret.
func ProjectSecretName(name string) string { return projectPrefix + strings.ToLower(name) }

// checkCovered comes before any lookup, so that a refusal does not tell which secrets exist beyond the grant.
func (p ProjectSecrets) checkCovered(name string) error {
	terms, err := p.grants.Find(api.GrantSecrets)
	if err == nil && !project.GrantCovers(terms, name) {
		return project.UncoveredSecretError(terms, name)
	}
	return err
}

func (p ProjectSecrets) sees(record store.Secret) bool {
	return strings.HasPrefix(record.Name, projectPrefix) && p.checkCovered(record.Name) == nil
}

func (p ProjectSecrets) find(ctx context.Context, at api.InProjectSecret) (record store.Secret, err error) {
	switch name := ProjectSecretName(at.Secret); {
	case strings.HasPrefix(at.Secret, store.SecretPrefix):
		record, err = p.vault.store.SecretWithID(ctx, p.grants.Project, at.Secret)
	case !ValidName(name):
		return record, errNoProjectSecret
	default:
		if err = p.checkCovered(name); err == nil {
			record, err = p.vault.store.Secret(ctx, p.grants.Project, name)
		}
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && !p.sees(record) {
		return store.Secret{}, errNoProjectSecret
	}
	return record, err
}

// Get describes a secret.
func (p ProjectSecrets) Get(ctx context.Context, at api.InProjectSecret) (api.ProjectSecret, error) {
	record, err := p.find(ctx, at)
	return showToProject(record), err
}

// List describes the secrets, newest first.
func (p ProjectSecrets) List(ctx context.Context, page api.Page) (api.List[api.ProjectSecret], error) {
	records, err := p.vault.store.SecretsWhere(ctx, p.grants.Project, page, p.sees)
	return store.Show(records, showToProject), err
}

// Create stores a new secret, which the project then owns.
func (p ProjectSecrets) Create(
	ctx context.Context, r api.CreateProjectSecretRequest, event api.Event,
) (api.ProjectSecret, error) {
	name := ProjectSecretName(r.Name)
	if !ValidName(name) || strings.HasPrefix(name, projectPrefix+store.SecretPrefix) {
		return api.ProjectSecret{}, api.Errorf(api.InvalidArgument,
			`name must be letters, digits, "_", "." and "-", and start with none of the last two, nor with sec_`)
	}
	if err := p.checkCovered(name); err != nil {
		return api.ProjectSecret{}, err
	}
	return p.put(ctx, name, r.SecretContent, event, func(earlier store.Secret) error {
		if earlier.ID != "" {
			return api.Errorf(api.Conflict, "the project has a secret of that name already; update it instead")
		}
		return nil
	})
}

// Update gives a secret that the project owns its next value.
func (p ProjectSecrets) Update(
	ctx context.Context, r api.UpdateProjectSecretRequest, event api.Event,
) (api.ProjectSecret, error) {
	record, err := p.find(ctx, r.InProjectSecret)
	if err != nil {
		return api.ProjectSecret{}, err
	}
	if r.ClearMetadata && r.Metadata == nil {
		r.Metadata = map[string]string{}
	}
	return p.put(ctx, record.Name, r.SecretContent, event, func(now store.Secret) error {
		return checkOwned(now, record.ID)
	})
}

// Delete deletes a secret that the project owns.
func (p ProjectSecrets) Delete(
	ctx context.Context, at api.InProjectSecret, event api.Event,
) (api.ProjectSecret, error) {
	record, err := p.find(ctx, at)
	if err != nil {
		return api.ProjectSecret{}, err
	}
	event.Secret = record.Name
	return showToProject(record), p.vault.write(p.grants.Project, event, func(tx store.SecretWriter) error {
		slot, err := tx.Slot(ctx, record.Project, record.Name)
		if err = cmp.Or(err, checkOwned(slot.Earlier, record.ID)); err != nil {
			return err
		}
		return tx.Delete(record.ID)
	})
}

// checkOwned takes a secret as its transaction finds it, since the operator may just have taken it over.
func checkOwned(now store.Secret, id string) error {
	switch {
	case now.ID != id:
		return errNoProjectSecret
	case !now.ProjectOwned:
		return errOperators
	}
	return nil
}

func (p ProjectSecrets) put(
	ctx context.Context, name string, content api.SecretContent, event api.Event, allow func(store.Secret) error,
) (stored api.ProjectSecret, err error) {
	labels := slices.AppendSeq(slices.Collect(maps.Keys(content.Metadata)), maps.Values(content.Metadata))
	if len(strings.Join(labels, "")) > maxMetadataBytes {
		return stored, api.Errorf(api.TooLarge, "metadata is larger than its limit of %d KiB", maxMetadataBytes>>10)
	}
	event.Secret = name
	err = p.vault.write(p.grants.Project, event, func(tx store.SecretWriter) error {
		slot, err := tx.Slot(ctx, p.grants.Project, name)
		if err = cmp.Or(err, allow(slot.Earlier)); err != nil {
			return err
		}
		if slot.SSHHost != "" {
			return errOperators
		}
		record := slot.Next()
		record.Confinement = api.Confinement{ProjectOwned: true}
		if content.Metadata != nil {
			record.Metadata = content.Metadata
		}
		record, err = p.vault.save(tx, record, []byte(content.Value), slot.Others, projectsQuota)
		stored = showToProject(record)
		return err
	})
	return stored, err
}

func showToProject(record store.Secret) api.ProjectSecret {
	shown := api.ProjectSecret{
		SecretID: record.ID, Name: strings.TrimPrefix(record.Name, projectPrefix), Version: record.Version,
		Metadata: map[string]string{}, ProjectOwned: record.ProjectOwned,
		CreatedAt: cmp.Or(record.CreatedAt, record.UpdatedAt), UpdatedAt: record.UpdatedAt,
	}
	maps.Copy(shown.Metadata, record.Metadata)
	return shown
}
