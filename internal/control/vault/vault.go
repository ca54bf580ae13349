// Package vault keeps secrets, encrypted under a master key.
//
// Call [Keys.Find] first, which changes nothing, and then [Open]. A value leaves
// this package only as an [Opened], or within a set of masks. No error holds one.
package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
)

// NamePattern matches service/key.
const NamePattern = `\w[\w.-]{0,63}/\w[\w.-]{0,127}`

// Counted repeats are slow to compile, and every sandbox starts this binary.
var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + NamePattern + `$`) })

// ValidName reports whether name has the form service/key.
func ValidName(name string) bool { return validName().MatchString(name) }

// A Vault holds all projects' secrets. It is safe for concurrent use.
type Vault struct {
	store *store.Store
	keys  Keys

	// mu is held for writing while the key or a value changes, so that a reader meets a matching pair.
	mu    sync.RWMutex
	key   key
	check string   // of the key, as the database has it
	masks sync.Map // of *mask.Set, by project
}

// Delete deletes a secret.
func (v *Vault) Delete(ctx context.Context, at api.InSecret, event api.Event) (api.Secret, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	record, err := v.find(ctx, at)
	if err != nil {
		return api.Secret{}, err
	}
	v.masks.Delete(at.ProjectID)
	return show(record), v.store.DeleteSecret(record.ID, event)
}

// Forget drops what is kept in memory of a project that was deleted.
func (v *Vault) Forget(project string) { v.masks.Delete(project) }

// Refresh drops what is kept in memory, which another node may have changed.
// It returns [store.ErrKeyChanged] if that has changed the key.
func (v *Vault) Refresh(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	check, err := v.store.KeyCheck(ctx)
	if err != nil {
		return err
	} else if check != v.check {
		return store.ErrKeyChanged
	}
	v.masks.Clear()
	return nil
}

// Get describes a secret.
func (v *Vault) Get(ctx context.Context, at api.InSecret) (api.Secret, error) {
	record, err := v.find(ctx, at)
	return show(record), err
}

// List describes a project's secrets.
func (v *Vault) List(ctx context.Context, project string, page api.Page) (api.List[api.Secret], error) {
	records, err := v.store.Secrets(ctx, project, page)
	return store.Show(records, show), err
}

func (v *Vault) find(ctx context.Context, at api.InSecret) (store.Secret, error) {
	record, err := v.store.Secret(ctx, at.ProjectID, at.Name())
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound, `the project has no secret of that name; "sublet secret ls" shows its secrets`)
	}
	return record, err
}

// An Opened is a secret with its value.
type Opened struct {
	store.Secret
	Value []byte
}

// Open returns a secret, or [store.ErrNotFound].
func (v *Vault) Open(ctx context.Context, project, name string) (secret Opened, err error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	secret.Secret, err = v.store.Secret(ctx, project, name)
	if err == nil {
		secret.Value, err = v.open(secret.Secret)
	}
	return secret, err
}

func (v *Vault) open(record store.Secret) ([]byte, error) {
	value, err := v.key.open(record.Ciphertext, placeOf(record))
	if err != nil {
		return nil, fmt.Errorf("the secret %s of the project %s is damaged, and must be set again or deleted: %w",
			record.Name, record.Project, err)
	}
	return value, nil
}

// Masks returns the set of the operator's secrets in a project. It leaves out those that the project owns:
// no sandbox has them, and a token could otherwise blank any word of the audit trail by storing it.
func (v *Vault) Masks(ctx context.Context, project string) (*mask.Set, error) {
	if cached, ok := v.masks.Load(project); ok {
		set, _ := cached.(*mask.Set)
		return set, nil
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	records, err := v.store.SecretsOf(ctx, project)
	if err != nil {
		return nil, err
	}
	var secrets []mask.Secret
	for _, record := range records {
		if value, err := v.open(record); err == nil && !record.ProjectOwned { // a damaged one has no value to hide
			secrets = append(secrets, mask.Secret{Name: record.Name, Value: value})
			// One that strays into a host's name loses its case.
			isHostLike := egress.Canonical(string(bytes.TrimSpace(value))+".test") != ""
			if lower := bytes.ToLower(value); isHostLike && !bytes.Equal(lower, value) {
				secrets = append(secrets, mask.Secret{Name: record.Name, Value: lower})
			}
		}
	}
	set := mask.NewSet(secrets)
	v.masks.Store(project, set)
	return set, nil
}

// placeOf is bound to a value, so that it cannot be moved to another project or name.
func placeOf(record store.Secret) string { return "secret " + record.Project + " " + record.Name }

func show(record store.Secret) api.Secret {
	service, key, _ := strings.Cut(record.Name, "/")
	shown := api.Secret{
		Service: service, Key: key, Ref: api.VaultScheme + record.Name,
		Masked: record.Masked, Confinement: record.Confinement, UpdatedAt: record.UpdatedAt,
	}
	if record.Sealed {
		shown.Ref = api.AgentScheme + record.Name
	}
	return shown
}
