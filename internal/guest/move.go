package guest

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

func (d *describer) move(r *guestapi.Move) (guestapi.Reply, error) {
	account, err := findAccount(r.User)
	if err != nil {
		return guestapi.Reply{}, err
	}
	target := strings.TrimRight(account.absolute(r.To), "/")
	return onPath(r.Path, func(name string) (guestapi.Reply, error) {
		if err := move(name, target); err != nil {
			return guestapi.Reply{}, err
		}
		return d.reply(target, 1)
	})
}

func move(name, target string) error {
	from, err := openPlace(name)
	if err != nil {
		return err
	}
	defer from.close()
	if _, err := os.Lstat(from.path()); err != nil {
		return err
	}
	if err := from.checkRemovable(); err != nil {
		return err
	}
	err = moveWith(from, target, func(_ *transaction, to place) error { return unix.Rename(from.path(), to.path()) })
	// A workspace is a mount of its own, and a folder of a lower layer may not be renamed.
	if errors.Is(err, unix.EXDEV) {
		return moveByCopy(from, target)
	}
	return err
}

// moveWith calls f in a transaction that has made the target's folder, with both names locked.
func moveWith(from place, target string, f func(tx *transaction, to place) error) error {
	return transact(func(tx *transaction) error {
		folder, _ := path.Split(target)
		if err := tx.makeFolders(folder); err != nil {
			return err
		}
		to, err := openPlace(target)
		if err != nil {
			return err
		}
		defer to.close()
		unlock, err := lockBoth(from, to)
		if err != nil {
			return err
		}
		defer unlock()
		return f(tx, to)
	})
}

var errMovedWhileWritten = api.Errorf(api.Conflict,
	"path changed while it was copied to another mount, and was not moved; try again")

// moveByCopy puts a whole copy in place before it removes the original.
func moveByCopy(from place, target string) error {
	folder, base := path.Split(target)
	if base == "" || base == "." || base == ".." {
		return api.Errorf(api.InvalidArgument, "to must end in a name")
	}
	source, err := os.OpenRoot(descriptorPath(from.folder))
	if err != nil {
		return err
	}
	defer source.Close()
	b, err := newBatch(folder)
	if err != nil {
		return err
	}
	defer b.close()
	if err := checkWritable(from.folder); err != nil {
		return err
	}
	c := &copier{source: source, batch: b, versions: map[string]version{}}
	if err := c.copy(from.base, base); err != nil {
		return err
	}
	isFolder := b.entries[0].kind == tar.TypeDir
	var removal error
	err = moveWith(from, target, func(tx *transaction, to place) error {
		if err := checkCanReplace(to, isFolder); err != nil {
			return err
		}
		if err := b.commitWithLock(tx, base); err != nil {
			return err
		}
		if !c.isUnchanged() {
			return errMovedWhileWritten
		}
		removal = source.RemoveAll(from.base)
		if isFolder {
			return nil // a part of the original may be gone, so the copy must stay
		}
		return removal
	})
	return errors.Join(err, removal)
}

// checkWritable fails for a folder from which nothing could be removed.
func checkWritable(folder *os.File) error {
	return unix.Faccessat2(int(folder.Fd()), ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS)
}

// checkCanReplace refuses what a rename would.
func checkCanReplace(to place, byFolder bool) error {
	info, err := os.Lstat(to.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir() != byFolder:
		return unix.EEXIST
	case !byFolder:
		return nil
	}
	folder, _, err := openAt(int(to.folder.Fd()), to.base, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer folder.Close()
	if names, _ := folder.Readdirnames(1); len(names) > 0 {
		return unix.ENOTEMPTY
	}
	return nil
}

// A copier adds a tree to a batch, with its permissions and times, and its files' attributes.
type copier struct {
	source *os.Root
	batch  *batch
	// versions has each name of the source, as it was when it was copied.
	versions map[string]version
}

func (c *copier) copy(name, newName string) error {
	info, err := c.source.Lstat(name)
	if err != nil {
		return err
	}
	c.versions[name] = versionOf(info)
	e := entry{name: newName, mode: info.Mode().Perm(), modified: info.ModTime(), size: info.Size()}
	if info.Mode().Type() == fs.ModeSymlink {
		e.kind = tar.TypeSymlink
		if e.link, err = c.source.Readlink(name); err != nil {
			return err
		}
		return c.batch.add(e, nil)
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return api.Errorf(api.InvalidArgument,
			"path holds a pipe or a socket, which cannot move to another mount; use mv")
	}
	file, err := c.source.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// The copy might lie within that mount, and go with the original.
	if isMount(file, "") {
		return errMount
	}
	if info.IsDir() {
		return c.copyFolder(file, name, e)
	}
	e.kind = tar.TypeReg
	e.attributes = attributesOfOpen(file)
	return c.batch.add(e, file)
}

func (c *copier) copyFolder(folder *os.File, name string, e entry) error {
	children, err := folder.Readdirnames(0)
	if err == nil && len(children) > 0 {
		err = checkWritable(folder)
	}
	if err != nil {
		return err
	}
	e.kind = tar.TypeDir
	if err := c.batch.add(e, nil); err != nil {
		return err
	}
	for _, child := range children {
		if err := c.copy(name+"/"+child, e.name+"/"+child); err != nil {
			return err
		}
	}
	return nil
}

// isUnchanged reports whether removing the source would lose nothing that was written to it meanwhile.
func (c *copier) isUnchanged() bool {
	for name, copied := range c.versions {
		if info, err := c.source.Lstat(name); err != nil || versionOf(info) != copied {
			return false
		}
	}
	return true
}
