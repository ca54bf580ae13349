package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"

	"github.com/sublet-sh/sublet/api"
)

const selectKeyCheck = "SELECT key_check FROM vault"

// KeyCheck returns what tells whether a master key is the vault's.
func (s *Store) KeyCheck(ctx context.Context) (string, error) {
	return value[string](ctx, s, selectKeyCheck)
}

// KeyCheck is [Store.KeyCheck], or "" if there is none yet. It neither creates nor migrates the database.
func (src Source) KeyCheck(ctx context.Context) (keyCheck string, err error) {
	var db *sql.DB
	hasVault := "SELECT 1 FROM sqlite_schema WHERE name = 'vault'"
	if src.URL != "" {
		db, err = src.dial(1)
		hasVault = "SELECT 1 WHERE to_regclass('vault') IS NOT NULL"
	} else if _, err = os.Stat(src.File); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else {
		db, err = connect(src.File)
	}
	if err != nil {
		return "", err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, hasVault).Scan(new(int))
	if err == nil {
		err = db.QueryRowContext(ctx, selectKeyCheck).Scan(&keyCheck)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return keyCheck, err
}

// ReplaceVault replaces the key check, every secret by what convert makes of them,
// and the ciphertext of every sealed record by what reseal returns, all or none.
func (s *Store) ReplaceVault(
	keyCheck string, convert func([]Secret) ([]Secret, error), reseal func(Sealed) string, event api.Event,
) error {
	// Exclusive, so that every record that is sealed meanwhile is either found here or refused for its key.
	err := s.commit(txOptions{durable: true, exclusive: true}, []api.Event{event}, func(tx transaction) error {
		if err := resealAll(tx, reseal); err != nil {
			return err
		}
		kept, err := all[Secret](context.Background(), tx, secrets.selectAll)
		if err == nil {
			kept, err = convert(kept)
		}
		if err != nil {
			return err
		}
		changes := []change{
			{query: "DELETE FROM secrets"},
			{query: "DELETE FROM vault"},
			{"INSERT INTO vault (id, key_check) VALUES (1, $1)", []any{keyCheck}},
		}
		for _, secret := range kept {
			changes = append(changes, change{secrets.insert, secret.fields()})
		}
		return applyAll(tx, append(changes, newRevision())...)
	})
	if err == nil {
		s.dropOldVersions() // which the old key can read
	}
	return err
}
