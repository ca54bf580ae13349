package trees

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// CreateWorkspace makes a workspace's folder. One that the operator put there is kept.
func (s *Store) CreateWorkspace(key Key, owner ids.Range) error {
	if err := os.MkdirAll(s.Path(AllWorkspaces("")), 0o700); err != nil {
		return err
	}
	if err := os.MkdirAll(s.Path(key), 0o755); err != nil {
		return err
	}
	return s.ClaimWorkspace(key, owner)
}

// RemoveIfEmpty undoes [Store.CreateWorkspace], unless the operator has put files there.
func (s *Store) RemoveIfEmpty(key Key) { _ = os.Remove(s.Path(key)) }

// ClaimWorkspace gives a workspace's files to the sandbox's user if they belong to none of
// the project's ids: they were restored from a backup, or the server's ids have changed.
func (s *Store) ClaimWorkspace(key Key, owner ids.Range) error {
	path := s.Path(key)
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		// Making it again would pass an empty folder off as the user's files.
		return api.Errorf(api.Unavailable,
			"the workspace's folder is missing from the server's state folder; restore it, or delete the workspace")
	}
	// No later job could start there, not even to undo this.
	if stat.Mode&0o700 != 0o700 {
		if err := syscall.Chmod(path, stat.Mode|0o700); err != nil {
			return err
		}
	}
	if owner.Contains(int(stat.Uid)) {
		return nil
	}
	if err := chownAll(path, owner.Host(guestapi.UserID)); err != nil {
		slog.Error("cannot take over a workspace", "error", err)
		return api.Errorf(api.Unavailable, "the workspace's files belong to ids that the server does not have; "+
			"run it as the user, and with the subordinate ids, that made them")
	}
	return nil
}

func chownAll(path string, id int) error {
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	var chown func(folder *os.Root) error
	chown = func(folder *os.Root) error {
		entries, err := fs.ReadDir(folder.FS(), ".")
		for _, entry := range entries {
			if !entry.IsDir() {
				err = errors.Join(err, folder.Lchown(entry.Name(), id, id))
			} else if inner, openErr := folder.OpenRoot(entry.Name()); openErr != nil {
				err = errors.Join(err, openErr)
			} else {
				err = errors.Join(err, chown(inner), inner.Close())
			}
			if err != nil {
				return err
			}
		}
		// The folder comes last, so that an interrupted run is taken up again.
		return errors.Join(err, folder.Lchown(".", id, id))
	}
	return chown(root)
}
