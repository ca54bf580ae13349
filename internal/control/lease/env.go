package lease

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// envRecord has the sandbox's env as its caller gave it, for forks. It is sealed, since a caller may write a key out.
func (l *lease) envRecord() store.SealedID {
	return store.SealedID{Owner: l.id, Kind: store.SealedEnv, Project: l.project}
}

// envToSeal returns what to store with the sandbox's record.
func (l *lease) envToSeal(env map[string]string) []vault.Text {
	if len(env) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(env) // which cannot fail for this type
	return []vault.Text{{SealedID: l.envRecord(), Content: encoded}}
}

func (l *lease) storedEnv(ctx context.Context) (env map[string]string, err error) {
	encoded, err := l.service.Gate.Vault.Unseal(ctx, l.envRecord())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil //nolint:nilnil // it was given none
	case errors.Is(err, vault.ErrReset):
		return nil, api.Errorf(api.Conflict,
			"the sandbox's env was lost when the vault was reset, so it cannot be forked; "+
				"take a snapshot, and create sandboxes from that")
	case err != nil:
		return nil, err
	}
	return env, json.Unmarshal(encoded, &env)
}

// sealEnvFile moves the env from the file in which earlier versions kept it in clear.
func (l *lease) sealEnvFile() error {
	file := l.sandbox.Path("env.json")
	encoded, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text := vault.Text{SealedID: l.envRecord(), Content: encoded}
	if err := l.service.Gate.Vault.Seal(l.service.Store.PutSealed, text); err != nil {
		return err
	}
	return os.Remove(file)
}
