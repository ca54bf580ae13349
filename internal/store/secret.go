package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Secret is the record of a secret. Its value is there only encrypted.
type Secret struct {
	ID         string
	Project    string
	Name       string
	Ciphertext string
	Masked     bool
	api.Confinement
	UpdatedAt time.Time
}

var secrets = newTable("secrets", "id", "project_id", "name", "ciphertext", "masked", "confinement", "updated_at")

func (t *Secret) fields() []any {
	return []any{&t.ID, &t.Project, &t.Name, &t.Ciphertext, &t.Masked, asJSON(&t.Confinement), instant{&t.UpdatedAt}}
}

func (t *Secret) key() string { return t.ID }

// ErrKeyChanged refuses a node that still has the master key from before a rotation.
var ErrKeyChanged = &api.Error{Code: api.Unavailable, Message: "the master key has changed, and this node has yet to restart with the new one; try again", RetryAfter: 5}

// PutSecret stores a secret, or a new value for it, if the vault's key is still the one with that check.
func (s *Store) PutSecret(t Secret, keyCheck string, event api.Event) error {
	sameKey := func(tx transaction) error {
		return require(tx, change{"UPDATE vault SET id = id WHERE key_check = $1", []any{keyCheck}}, ErrKeyChanged)
	}
	return s.administerIf(sameKey, event, change{secrets.insert + `ON CONFLICT (project_id, name) DO UPDATE SET
		ciphertext = excluded.ciphertext, masked = excluded.masked, confinement = excluded.confinement, updated_at = excluded.updated_at`, t.fields()})
}

// DeleteSecret deletes a secret.
func (s *Store) DeleteSecret(id string, event api.Event) error {
	return s.administer(event, change{"DELETE FROM secrets WHERE id = $1", []any{id}})
}

// Secret returns one of a project's secrets.
func (s *Store) Secret(ctx context.Context, project, name string) (Secret, error) {
	return one[Secret](ctx, s, secrets.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// Secrets lists a project's secrets.
func (s *Store) Secrets(ctx context.Context, project string, p api.Page) (api.List[Secret], error) {
	return page[Secret](ctx, s, p, nil, secrets.selectAll+"WHERE project_id = $1", project)
}

// SecretsOf returns a project's secrets, by name.
func (s *Store) SecretsOf(ctx context.Context, project string) ([]Secret, error) {
	return all[Secret](ctx, s, secrets.selectAll+"WHERE project_id = $1 ORDER BY name", project)
}

// SecretTotals measure a set of secrets.
type SecretTotals struct{ Count, CiphertextBytes int }

func (t *SecretTotals) fields() []any { return []any{&t.Count, &t.CiphertextBytes} }

// OtherSecrets measures a project's secrets, apart from the named one.
func (s *Store) OtherSecrets(ctx context.Context, project, name string) (SecretTotals, error) {
	return one[SecretTotals](ctx, s, "SELECT COUNT(*), COALESCE(SUM(LENGTH(ciphertext)), 0) FROM secrets WHERE project_id = $1 AND name <> $2", project, name)
}

// AllSecrets returns every project's secrets.
func (s *Store) AllSecrets(ctx context.Context) ([]Secret, error) {
	return all[Secret](ctx, s, secrets.selectAll)
}
