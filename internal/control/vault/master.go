package vault

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Where a master key comes from.
const (
	KeyFile        = "master.key"
	KeyVariable    = "SUBLET_MASTER_KEY"
	OldKeyVariable = "SUBLET_OLD_MASTER_KEY"

	// nextKeyFile holds a new key from before the database is changed until it has replaced KeyFile.
	nextKeyFile = KeyFile + ".next"
)

// Keys says where to look for the master key.
type Keys struct {
	State state.Folder
	// Given and Old are the values of the two variables.
	Given, Old string
}

// Found is what [Keys.Find] has learnt.
type Found struct {
	Keys
	// The secrets are under current, which is nil in a new vault.
	// They belong under wanted, which is nil if it is yet to be made.
	current, wanted *key
	// inNextFile says that a rotation was cut short after the database was changed.
	inNextFile bool
	check      string
}

// Find finds the key that fits a database's key check, which is empty at first start.
func (k Keys) Find(check string) (f Found, err error) {
	f.Keys = k
	f.check = check
	if k.Given != "" {
		f.wanted, err = parseKey(KeyVariable, k.Given)
	} else if next, _ := k.read(nextKeyFile); next.fits(check) {
		f.wanted = next
		f.inNextFile = true
	} else {
		f.wanted, err = k.read(KeyFile)
	}
	if err != nil || check == "" {
		return f, err
	}
	f.current = f.wanted
	if !f.current.fits(check) && k.Old != "" {
		if f.current, err = parseKey(OldKeyVariable, k.Old); err != nil {
			return f, err
		}
	}
	if !f.current.fits(check) {
		return f, k.mismatch(f.wanted != nil)
	}
	return f, nil
}

// read returns the key in a file, or nil if there is no such file.
func (k Keys) read(file string) (*key, error) {
	text, err := k.State.ReadLine(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return parseKey(k.State.Path(file), text)
}

func (k Keys) mismatch(present bool) error {
	problem := fmt.Sprintf("the master key is missing: there is no %s, and %s is not set",
		k.State.Path(KeyFile), KeyVariable)
	if source := k.State.Path(KeyFile); present {
		if k.Given != "" {
			source = KeyVariable
		}
		problem = fmt.Sprintf("the master key in %s is not the one that this vault was encrypted with", source)
	}
	if k.Old != "" {
		problem += "; nor does " + OldKeyVariable + " fit"
	}
	return fmt.Errorf(`%s. Nothing was changed.
  Put the right key in %s or %s. To move to a new key, give the present one as %s.
  If the key is lost for good, "sublet secret reset-vault" deletes every secret and keeps the rest`,
		problem, KeyFile, KeyVariable, OldKeyVariable)
}

// Open opens the vault. It makes the key at first start, and completes a change of key.
func Open(s *store.Store, f Found) (*Vault, error) {
	v := &Vault{store: s, keys: f.Keys, key: *cmp.Or(f.current, &key{}), check: f.check}
	event := api.Event{Kind: api.KindAdminServer, Outcome: api.OutcomeOK, Operation: "rotate_master_key"}
	if f.current == nil {
		event.Operation = "create_vault"
	}
	var err error
	switch {
	case f.inNextFile:
		err = f.State.Rename(nextKeyFile, KeyFile)
	case f.wanted == nil:
		_, err = v.moveToNewFile(event)
	case f.wanted != f.current:
		_, err = v.reencrypt(*f.wanted, event)
	case f.Given == "":
		_ = os.Remove(f.State.Path(nextKeyFile)) // of a rotation that never reached the database, if any
	}
	return v, err
}

// Rotate replaces the key file's key with a new one.
func (v *Vault) Rotate(event api.Event) (api.RotatedKey, error) {
	if v.keys.Given != "" {
		return api.RotatedKey{}, api.Errorf(api.Conflict,
			"the master key comes from %s; restart the server with the new key there, and the present one in %s",
			KeyVariable, OldKeyVariable)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// Earlier backups need the present key, and whoever rotates may have no other copy.
	retired := KeyFile + "." + time.Now().UTC().Format("20060102T150405.000Z")
	if err := v.keys.State.WriteLine(retired, v.key.encode()); err != nil {
		return api.RotatedKey{}, err
	}
	count, err := v.moveToNewFile(event)
	return api.RotatedKey{Secrets: count, OldKeyFile: v.keys.State.Path(retired)}, err
}

// moveToNewFile keeps, at every moment, a file on disk whose key fits the database.
func (v *Vault) moveToNewFile(event api.Event) (int, error) {
	folder := v.keys.State
	next := newKey()
	if earlier, _ := v.keys.read(nextKeyFile); earlier != nil {
		// An earlier attempt failed, perhaps after the database had taken this key.
		next = *earlier
	} else if err := folder.WriteLine(nextKeyFile, next.encode()); err != nil {
		return 0, err
	}
	count, err := v.reencrypt(next, event)
	if err != nil {
		return 0, err
	}
	return count, folder.Rename(nextKeyFile, KeyFile)
}

func (v *Vault) reencrypt(next key, event api.Event) (count int, err error) {
	check := next.check()
	err = v.store.ReplaceVault(check, func(records []store.Secret) ([]store.Secret, error) {
		for i, record := range records {
			value, err := v.open(record)
			if err != nil {
				return nil, api.Errorf(api.Conflict, "%v", err)
			}
			records[i].Ciphertext = next.seal(value, placeOf(record))
		}
		count = len(records)
		return records, nil
	}, func(record store.Sealed) string { return v.reseal(record, next) }, event)
	if err == nil {
		v.key, v.check = next, check
	}
	return count, err
}

// Reset deletes every secret and all else that is sealed, so that the next start can take any key.
func Reset(s *store.Store) error {
	none := func([]store.Secret) ([]store.Secret, error) { return nil, nil }
	empty := func(store.Sealed) string { return "" }
	event := api.Event{Kind: api.KindAdminServer, Outcome: api.OutcomeOK, Operation: "reset_vault"}
	return s.ReplaceVault("", none, empty, event)
}
