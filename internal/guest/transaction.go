package guest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// transactions lets the end of the sandbox wait until none is half done.
var transactions struct {
	running sync.RWMutex
	closed  atomic.Bool
}

var errEnding = api.Errorf(api.SandboxEnded, "the sandbox has ended, and nothing was written; create a new one")

// shutdown ends every command, and returns when no change to files is half done.
// It first calls undoing if it has to wait for one.
func (g *guest) shutdown(undoing func()) {
	transactions.closed.Store(true)
	g.processes.shutdown()
	if !transactions.running.TryLock() {
		undoing()
		transactions.running.Lock()
	}
	transactions.running.Unlock()
}

// A transaction is a series of changes to files, which are all undone if one fails.
// It starts only when all content has arrived, so it never waits for a caller.
type transaction struct {
	undo []func()
	// cleanup runs once every change has been made.
	cleanup []func()
}

// transact runs changes as a transaction. Transactions do not nest.
func transact(changes func(*transaction) error) error {
	transactions.running.RLock()
	defer transactions.running.RUnlock()
	if transactions.closed.Load() {
		return errEnding
	}
	var tx transaction
	err := changes(&tx)
	steps := tx.cleanup
	if err != nil {
		steps = tx.undo
	}
	for _, step := range slices.Backward(steps) {
		step()
	}
	return err
}

// later returns a step that calls f with the same place. It keeps the folder's path
// and not its descriptor, since an archive can have more folders than a process has descriptors.
func later(at place, f func(place)) (step func(), err error) {
	name, err := os.Readlink(descriptorPath(at.folder))
	return func() {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
		if err != nil {
			return // a command has moved or removed the folder
		}
		again := place{os.NewFile(uintptr(fd), name), at.base}
		defer again.close()
		f(again)
	}, err
}

// makeFolders makes a folder and its parents, each within one that [open] has allowed.
func (tx *transaction) makeFolders(name string) error {
	folder, _, err := open(cmp.Or(name, "/"), unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		return folder.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent, _ := path.Split(strings.TrimRight(name, "/"))
	if err := tx.makeFolders(parent); err != nil {
		return err
	}
	at, err := openPlace(name)
	if err != nil {
		return err
	}
	defer at.close()
	return tx.makeFolder(at)
}

// makeFolder does nothing if the name is taken. Its undo leaves a folder that someone else has put a file in.
func (tx *transaction) makeFolder(at place) error {
	undo, err := later(at, func(at place) { _ = unix.Rmdir(at.path()) })
	if err != nil {
		return err
	}
	if err := unix.Mkdir(at.path(), 0o755); errors.Is(err, unix.EEXIST) {
		return nil
	} else if err != nil {
		return err
	}
	tx.undo = append(tx.undo, undo)
	return nil
}

// put has create make a file or link, which takes the place of any that is there. The caller has locked the place.
func (tx *transaction) put(at place, create func(place) error) error {
	var ours version
	var backup string
	undo, err := later(at, func(at place) { at.restore(ours, backup) })
	if err != nil {
		return err
	}
	old, err := os.Lstat(at.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = at.add(create)
	case err != nil:
	case old.IsDir():
		err = unix.EISDIR
	default:
		backup, err = tx.replace(at, old, create)
	}
	if err == nil {
		ours = at.version()
		tx.undo = append(tx.undo, undo)
	}
	return err
}

// replace keeps the old file under a temporary name, which it returns, until the transaction ends.
func (tx *transaction) replace(at place, old fs.FileInfo, create func(place) error) (string, error) {
	backup := temporaryPlace(at.folder)
	discard, err := later(backup, func(backup place) { _ = backup.unlink() })
	if err != nil {
		return "", err
	}
	err = at.replace(func(fresh place) error {
		if err := create(fresh); err != nil {
			return err
		}
		// With a link, the name is never missing. But in a sticky folder, one to another's file could not be removed.
		info, err := os.Lstat(fresh.path())
		if err == nil && statOf(info).Uid == statOf(old).Uid && unix.Link(at.path(), backup.path()) == nil {
			return nil
		}
		return unix.Rename(at.path(), backup.path())
	})
	if err != nil {
		_ = backup.renameOver(at) // if there is no backup, the old file has not moved
		return "", err
	}
	tx.cleanup = append(tx.cleanup, discard)
	return backup.base, nil
}

// restore undoes a put, unless someone has changed the file since.
func (p place) restore(ours version, backupName string) {
	if unlock, err := p.lock(); err == nil {
		defer unlock()
	}
	backup := place{p.folder, backupName}
	unchanged := p.version() == ours
	switch {
	case unchanged && backupName != "":
		_ = backup.renameOver(p)
	case unchanged:
		_ = p.unlink()
	case backupName != "":
		_ = backup.unlink()
	}
}
