package store

import (
	"context"
	"time"
)

// A Key ties a caller's idempotency key to the object that its first call made.
// It is written in the same transaction as the object. The zero Key is no key.
type Key struct {
	Project     string
	Name        string
	Fingerprint string
	Object      string
	CreatedAt   time.Time
}

var keys = newTable("idempotency_keys", "project_id", "name", "fingerprint", "object_id", "created_at")

func (k *Key) fields() []any {
	return []any{&k.Project, &k.Name, &k.Fingerprint, &k.Object, instant{&k.CreatedAt}}
}

// Key returns one key.
func (s *Store) Key(ctx context.Context, project, name string) (Key, error) {
	return one[Key](ctx, s, keys.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// DeleteKeysBefore forgets the keys that are older than t.
func (s *Store) DeleteKeysBefore(_ context.Context, t time.Time) error {
	return s.write(nil, change{"DELETE FROM idempotency_keys WHERE created_at < $1", []any{t.UnixMicro()}})
}

func (k *Key) delete() change { return deleteNamed("idempotency_keys", k.Project, k.Name) }

// KeyLifetime is how long a key is remembered.
const KeyLifetime = 24 * time.Hour

// claim makes a key, if there is one, stand for an object. It takes the place of an expired one.
func (k Key) claim(tx transaction, object string) error {
	if k.Name == "" {
		return nil
	}
	k.Object = object
	k.CreatedAt = Now()
	return require(tx, change{keys.insert + `ON CONFLICT (project_id, name) DO UPDATE SET
		fingerprint = excluded.fingerprint,
		object_id = excluded.object_id, created_at = excluded.created_at WHERE idempotency_keys.created_at <= $6`,
		append(k.fields(), k.CreatedAt.Add(-KeyLifetime).UnixMicro())}, ErrRaced)
}
