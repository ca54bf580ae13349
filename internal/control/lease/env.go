package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// A sandbox's env is stored as its caller gave it, for snapshots and restarts.
// It is sealed, since a caller may write a key out.

// envToSeal returns what to store with the sandbox's record.
func (l *lease) envToSeal(env map[string]string) []vault.Text {
	if len(env) == 0 {
		return nil
	}
	return []vault.Text{{SealedID: store.EnvOf(l.project, l.id), Content: encodeEnv(env)}}
}

// encodeEnv returns nil for nil.
func encodeEnv(env map[string]string) []byte {
	if env == nil {
		return nil
	}
	encoded, _ := json.Marshal(env) // which cannot fail for this type
	return encoded
}

func unlessReset(err error) error {
	if errors.Is(err, vault.ErrReset) {
		return nil
	}
	return err
}

// envToRestart returns the sandbox's env with the secrets as they are now, and counts no use.
// It leaves out, with a note, those that the project no longer has: the files must not be locked away for that.
func (l *lease) envToRestart(ctx context.Context) (_ network.Env, note string, err error) {
	s := l.service
	own, err := s.Provisioner.Catalog.Env(ctx, l.project, l.id)
	if errors.Is(err, vault.ErrReset) {
		note = "The sandbox's env was lost when the vault was reset."
	} else if err != nil {
		return network.Env{}, "", err
	}
	policy, err := s.Provisioner.Projects.Policy(ctx, l.project)
	if err != nil {
		return network.Env{}, "", err
	}
	env := maps.Clone(admission.Beneath(policy.Defaults.Env, own))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if scheme, _ := admission.Reference(env[name]); scheme == "" {
			continue
		}
		_, err := s.Gate.Resolve(ctx, l.project, map[string]string{name: env[name]})
		switch api.CodeOf(err) {
		case api.NotFound, api.PermissionDenied, api.InvalidArgument:
			note = joinNotes(note, fmt.Sprintf("The variable %q is not set, since %s is gone or no longer granted.",
				text.Start(name, 64), env[name]))
			delete(env, name)
		default: // any other error comes again below
		}
	}
	resolved, err := s.Gate.Resolve(ctx, l.project, env)
	return resolved, note, err
}

// sealEnvFile moves the env from the file in which earlier versions kept it in clear.
func (l *lease) sealEnvFile() error {
	file := l.sandbox().Path("env.json")
	encoded, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text := vault.Text{SealedID: store.EnvOf(l.project, l.id), Content: encoded}
	if err := l.service.Gate.Vault.Seal(l.service.Store.PutSealed, text); err != nil {
		return err
	}
	return os.Remove(file)
}
