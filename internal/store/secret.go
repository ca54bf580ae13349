package store

import (
	"context"
	"errors"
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
	// Version counts its values.
	Version  int
	Metadata map[string]string
	// CreatedAt is zero if an older node has stored it during an upgrade.
	CreatedAt time.Time
}

// SecretPrefix starts the id of a secret.
const SecretPrefix = "sec_"

var secrets = newTable("secrets", "id", "project_id", "name", "ciphertext", "masked", "confinement", "updated_at",
	"version", "metadata", "created_at")

var selectSecret = secrets.selectAll + "WHERE project_id = $1 AND name = $2"

func (t *Secret) fields() []any {
	return []any{
		&t.ID, &t.Project, &t.Name, &t.Ciphertext, &t.Masked, asJSON(&t.Confinement), instant{&t.UpdatedAt},
		&t.Version, asJSON(&t.Metadata), instant{&t.CreatedAt},
	}
}

func (t *Secret) key() string { return t.ID }

// ErrKeyChanged refuses a node that still has the master key from before a rotation.
var ErrKeyChanged = &api.Error{
	Code:       api.Unavailable,
	Message:    "the master key has changed, and this node has yet to restart with the new one; try again",
	RetryAfter: 5,
}

// WriteSecrets runs body and records event, all or none, if the vault's key is still the one with that check.
// No other administration goes on meanwhile, on any node.
func (s *Store) WriteSecrets(keyCheck string, event api.Event, body func(SecretWriter) error) error {
	return s.administerIf(func(tx transaction) error {
		sameKey := change{"UPDATE vault SET id = id WHERE key_check = $1", []any{keyCheck}}
		if err := require(tx, sameKey, ErrKeyChanged); err != nil {
			return err
		}
		return body(SecretWriter{tx})
	}, event)
}

// A SecretWriter is the transaction of [Store.WriteSecrets].
type SecretWriter struct{ tx transaction }

// A SecretSlot is what a new value for a secret has to fit.
type SecretSlot struct {
	// Earlier is the secret as it is. If there is none yet, it has only its project and its name.
	Earlier Secret
	// SSHHost is the first host that names the secret, if any does.
	SSHHost string
	Others  SecretTotals
}

// Next returns the record for the secret's next value.
func (s SecretSlot) Next() Secret {
	next := s.Earlier
	next.Version++
	next.UpdatedAt = Now()
	if next.ID == "" {
		next.ID, next.CreatedAt = NewID(SecretPrefix), next.UpdatedAt
	}
	return next
}

// Slot describes the place of a secret, which need not exist.
func (w SecretWriter) Slot(ctx context.Context, project, name string) (slot SecretSlot, err error) {
	slot.Earlier, err = one[Secret](ctx, w.tx, selectSecret, project, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return slot, err
	}
	slot.Earlier.Project, slot.Earlier.Name = project, name
	const firstHost = "SELECT COALESCE(MIN(name), '') FROM ssh_hosts WHERE project_id = $1 AND secret = $2"
	if slot.SSHHost, err = value[string](ctx, w.tx, firstHost, project, name); err != nil {
		return slot, err
	}
	slot.Others, err = one[SecretTotals](ctx, w.tx, selectOtherSecrets, project, name)
	return slot, err
}

// Put stores a secret, or a new value and confinement for it.
func (w SecretWriter) Put(t Secret) error {
	return applyAll(w.tx, change{secrets.insert + `ON CONFLICT (project_id, name) DO UPDATE SET
		ciphertext = excluded.ciphertext, masked = excluded.masked,
		confinement = excluded.confinement, updated_at = excluded.updated_at,
		version = excluded.version, metadata = excluded.metadata`, t.fields()})
}

// Delete deletes a secret.
func (w SecretWriter) Delete(id string) error { return applyAll(w.tx, deleteSecret(id)) }

func deleteSecret(id string) change { return change{"DELETE FROM secrets WHERE id = $1", []any{id}} }

// DeleteSecret deletes a secret.
func (s *Store) DeleteSecret(id string, event api.Event) error {
	return s.administer(event, deleteSecret(id))
}

// Secret returns one of a project's secrets.
func (s *Store) Secret(ctx context.Context, project, name string) (Secret, error) {
	return one[Secret](ctx, s, selectSecret, project, name)
}

// SecretWithID returns one of a project's secrets.
func (s *Store) SecretWithID(ctx context.Context, project, id string) (Secret, error) {
	return one[Secret](ctx, s, secrets.selectAll+"WHERE project_id = $1 AND id = $2", project, id)
}

// Secrets lists a project's secrets.
func (s *Store) Secrets(ctx context.Context, project string, p api.Page) (api.List[Secret], error) {
	return s.SecretsWhere(ctx, project, p, nil)
}

// SecretsWhere lists those that match, or all if that is nil.
func (s *Store) SecretsWhere(
	ctx context.Context, project string, p api.Page, match func(Secret) bool,
) (api.List[Secret], error) {
	return page[Secret](ctx, s, p, match, secrets.selectAll+"WHERE project_id = $1", project)
}

// SecretsOf returns a project's secrets, by name.
func (s *Store) SecretsOf(ctx context.Context, project string) ([]Secret, error) {
	return all[Secret](ctx, s, secrets.selectAll+"WHERE project_id = $1 ORDER BY name", project)
}

// SecretTotals measure a set of secrets.
type SecretTotals struct{ Count, CiphertextBytes int }

func (t *SecretTotals) fields() []any { return []any{&t.Count, &t.CiphertextBytes} }

const selectOtherSecrets = `SELECT COUNT(*), COALESCE(SUM(LENGTH(ciphertext)), 0) FROM secrets
	WHERE project_id = $1 AND name <> $2`

// AllSecrets returns every project's secrets.
func (s *Store) AllSecrets(ctx context.Context) ([]Secret, error) {
	return all[Secret](ctx, s, secrets.selectAll)
}
