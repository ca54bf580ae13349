package trees

import (
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// maxSyncedSingly is the number of entries past which one sync of the file system is quicker than one for each.
const maxSyncedSingly = 256

// Sync returns when a tree is on disk. A small tree does not wait for what all other sandboxes have written meanwhile.
func Sync(top string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return syncFileSystem(top)
	}
	defer root.Close()
	var list syncList
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error { // which returns no error
		if err == nil && entry.Type() == fs.ModeSocket {
			return nil // it is of no use after a power cut
		}
		if list.add(name, err == nil && (entry.IsDir() || entry.Type().IsRegular())); list.whole {
			return fs.SkipAll
		}
		return nil
	})
	return list.sync(top)
}

// A syncList has the paths to sync in a tree, or says to sync its whole file system.
type syncList struct {
	paths []string
	whole bool
}

// add notes a path. Links and whiteouts cannot be opened, and a sync of their folder does not cover them everywhere.
func (l *syncList) add(name string, canBeOpened bool) {
	l.whole = l.whole || !canBeOpened || len(l.paths) == maxSyncedSingly
	if !l.whole {
		l.paths = append(l.paths, name)
	}
}

func (l *syncList) sync(top string) error {
	if !l.whole && l.syncEach(top) == nil {
		return nil
	}
	return syncFileSystem(top)
}

func (l *syncList) syncEach(top string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	// Syncs that come together share the journal's commits.
	var syncs errgroup.Group
	syncs.SetLimit(16)
	for _, name := range l.paths {
		syncs.Go(func() error { return syncOpened(root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)) })
	}
	return syncs.Wait()
}

func syncPath(path string) error { return syncOpened(os.Open(path)) }

func syncOpened(file *os.File, err error) error {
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
