package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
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

// PutSecret stores a secret, or a new value for it.
func (s *Store) PutSecret(t Secret, event api.Event) error {
	return s.administer(event, change{secrets.insert + `ON CONFLICT (project_id, name) DO UPDATE SET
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

// ReplaceVault replaces the key check and every secret, all or none.
func (s *Store) ReplaceVault(keyCheck string, kept []Secret, event api.Event) error {
	changes := []change{{query: "DELETE FROM secrets"}, {query: "DELETE FROM vault"}, {"INSERT INTO vault (id, key_check) VALUES (1, $1)", []any{keyCheck}}}
	for _, secret := range kept {
		changes = append(changes, change{secrets.insert, secret.fields()})
	}
	if err := s.administer(event, changes...); err != nil {
		return err
	}
	// The journal still has what the old key can read. If a reader is in the way, later writes cover it.
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.conn.ExecContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)")
	return nil
}

// KeyCheck returns the key check of the database in a file, or "" if it has none
// yet. It neither creates nor migrates the database.
func KeyCheck(ctx context.Context, file string) (keyCheck string, err error) {
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	db, err := connect(file)
	if err != nil {
		return "", err
	}
	defer db.Close()
	if err = db.QueryRowContext(ctx, "SELECT 1 FROM sqlite_schema WHERE name = 'vault'").Scan(new(int)); err == nil {
		err = db.QueryRowContext(ctx, "SELECT key_check FROM vault").Scan(&keyCheck)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return keyCheck, err
}
