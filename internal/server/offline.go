package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/control/backup"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/diagnose"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// EnterToRestore gives the process the ids of the folder's server. It may run the command line again; see [ids.Enter].
func EnterToRestore(folder state.Folder, firstHostID int) (ids.Space, error) {
	if os.Getenv(state.DatabaseVariable) != "" || exists(folder.Path(state.NodeName)) {
		return ids.Space{}, fmt.Errorf(`a backup is a single machine's; `+
			`restore it to a new folder without %s, and then run "sublet migrate"`, state.DatabaseVariable)
	}
	if err := prepareToEnter(folder); err != nil {
		return ids.Space{}, err
	}
	space, err := ids.Enter(firstHostID)
	if err != nil {
		return space, diagnose.Explain(err)
	}
	return space, nil
}

// Restore fills a new state folder from a backup, and gives it token files that work. Call [EnterToRestore] first.
func Restore(
	ctx context.Context, folder state.Folder, archive io.Reader, options backup.Options,
) (restored backup.Restored, err error) {
	lock, err := folder.Lock()
	if err != nil {
		return restored, err
	}
	defer lock.Close()
	if restored, err = backup.Restore(ctx, folder, archive, options); err != nil {
		return restored, err
	}
	// A file that was left in the folder may hold a token that is revoked now, and would not be replaced.
	if !options.KeepTokens {
		if err := os.RemoveAll(folder.TokenFile(project.Default)); err != nil {
			return restored, err
		}
	}
	return restored, withStore(ctx, folder, func(s *store.Store) error {
		if err := writeTokens(ctx, folder, &project.Directory{Store: s}, false); err != nil || restored.NeedsKey {
			return err
		}
		return vault.Reset(s) // with nothing under it, there is no need for the old key
	})
}

// ResetVault deletes every secret of a state folder whose server is stopped.
func ResetVault(ctx context.Context, folder state.Folder) error {
	if !exists(folder.Path(state.Database)) && !exists(folder.Path(state.NodeName)) {
		return fmt.Errorf("there is no vault to reset: %s is no server's state folder", folder)
	}
	lock, err := folder.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	return withStore(ctx, folder, vault.Reset)
}

func withStore(ctx context.Context, folder state.Folder, f func(*store.Store) error) error {
	src, err := sourceOf(folder, "")
	if err != nil {
		return err
	}
	s, err := src.Open(ctx)
	if err != nil {
		return err
	}
	return errors.Join(f(s), s.Close())
}
