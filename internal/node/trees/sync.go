package trees

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// maxSyncedSingly is the number of entries past which one sync of the file system is quicker than one for each.
const maxSyncedSingly = 256

// syncTree returns when a tree that nothing changes any more is on disk.
// A small tree does not wait for what all other sandboxes have written meanwhile.
func syncTree(top string) error {
	var paths []string
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(paths) == maxSyncedSingly:
			return errors.ErrUnsupported
		// Links and whiteouts cannot be opened, and a sync of their folder does not cover them everywhere.
		case !entry.IsDir() && !entry.Type().IsRegular():
			return errors.ErrUnsupported
		}
		paths = append(paths, path)
		return nil
	})
	if err != nil {
		return syncFileSystem(top)
	}
	// Syncs that come together share the journal's commits.
	var syncs errgroup.Group
	syncs.SetLimit(16)
	for _, path := range paths {
		syncs.Go(func() error { return syncPath(path) })
	}
	if err := syncs.Wait(); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return syncFileSystem(top)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

func syncFileSystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}
