package guest

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/archive"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

func (d *describer) move(r *wire.Move) (wire.Reply, error) {
	account, err := findAccount(r.User)
	if err != nil {
		return wire.Reply{}, err
	}
	target := strings.TrimRight(account.absolute(r.To), "/")
	return onPath(r.Path, func(name string) (wire.Reply, error) {
		from, err := openPlace(name)
		if err != nil {
			return wire.Reply{}, err
		}
		defer from.close()
		if _, err := os.Lstat(from.path()); err != nil {
			return wire.Reply{}, err
		}
		if err := from.checkCanGo(); err != nil {
			return wire.Reply{}, err
		}
		parent, _ := path.Split(target)
		if err := makeFolders(parent); err != nil {
			return wire.Reply{}, err
		}
		to, err := openPlace(target)
		if err != nil {
			return wire.Reply{}, err
		}
		defer to.close()
		// The home folder, /tmp and /work are mounts of their own.
		if err = unix.Rename(from.path(), to.path()); errors.Is(err, unix.EXDEV) {
			err = moveByCopy(from, to)
		}
		if err != nil {
			return wire.Reply{}, err
		}
		return d.reply(target, 1)
	})
}

// moveByCopy puts a whole copy in place before it removes the original.
func moveByCopy(from, to place) error {
	source, err := os.OpenRoot(descriptorPath(from.folder))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(descriptorPath(to.folder))
	if err != nil {
		return err
	}
	defer target.Close()
	partial := archive.TemporaryName()
	defer func() { _ = target.RemoveAll(partial) }() // gone already, unless something failed
	if err := copyEntry(source, from.base, target, partial); err != nil {
		return err
	}
	if err := target.Rename(partial, to.base); err != nil {
		return err
	}
	return source.RemoveAll(from.base)
}

// copyEntry keeps permissions and times, and a file's attributes.
func copyEntry(source *os.Root, name string, target *os.Root, newName string) error {
	info, err := source.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := source.Readlink(name)
		return cmp.Or(err, target.Symlink(link, newName))
	case !info.IsDir() && !info.Mode().IsRegular():
		return api.Errorf(api.InvalidArgument, "path holds a pipe or a socket, which cannot move to another mount; use mv")
	}
	from, err := source.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	// The copy might lie within that mount, and go with the original.
	if isMount(from, "") {
		return errMount
	}
	if info.IsDir() {
		children, err := from.Readdirnames(0)
		err = cmp.Or(err, target.Mkdir(newName, 0o700))
		for i := 0; i < len(children) && err == nil; i++ {
			err = copyEntry(source, name+"/"+children[i], target, newName+"/"+children[i])
		}
		if err != nil {
			return err
		}
	} else if err := copyContent(from, target, newName); err != nil {
		return err
	}
	return cmp.Or(target.Chtimes(newName, info.ModTime(), info.ModTime()), target.Chmod(newName, info.Mode().Perm()))
}

func copyContent(from *os.File, target *os.Root, name string) error {
	to, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return cmp.Or(err, setAttributes(to, attributesOfOpen(from)), to.Close())
}
