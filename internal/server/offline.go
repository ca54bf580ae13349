package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// Restore fills a new state folder from a backup. The backup's tokens go on working, next to new token files.
func Restore(ctx context.Context, folder state.Folder, archive io.Reader) (restored admin.Restored, err error) {
	if os.Getenv(state.DatabaseVariable) != "" || exists(folder.Path(state.NodeName)) {
		return restored, fmt.Errorf(`a backup is a single machine's; `+
			`restore it to a new folder without %s, and then run "sublet migrate"`, state.DatabaseVariable)
	}
	if err := folder.Create(); err != nil {
		return restored, err
	}
	lock, err := folder.Lock()
	if err != nil {
		return restored, err
	}
	defer lock.Close()
	if restored, err = admin.Restore(ctx, folder, archive); err != nil {
		return restored, err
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
