package guest

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

func openToList(name string) (*os.File, error) {
	folder, _, err := open(name, os.O_RDONLY|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) {
		err = api.Errorf(api.InvalidArgument, "path is not a directory")
	}
	return folder, err
}

func (d *describer) list(conn *guestapi.Conn, name string, depth int) error {
	folder, err := openToList(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := conn.Send(guestapi.Reply{}); err != nil {
		return err
	}
	body := conn.BodyWriter()
	buffered := bufio.NewWriterSize(body, guestapi.CopyBytes)
	l := &listing{describer: d, lines: json.NewEncoder(buffered), left: guestapi.MaxListed}
	return errors.Join(l.add(folder, name, depth), buffered.Flush(), body.Close())
}

type listing struct {
	*describer
	lines *json.Encoder
	left  int
}

// add lists a folder. It skips entries that have gone meanwhile, and folders that the user cannot read.
func (l *listing) add(folder *os.File, name string, depth int) error {
	children, err := folder.Readdirnames(l.left + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	l.left -= len(children)
	if l.left < 0 {
		return api.Errorf(api.TooLarge,
			"the folder has more than %d entries at that depth; list less of it", guestapi.MaxListed)
	}
	slices.Sort(children)
	for _, child := range children {
		at := place{folder, child}
		info, err := l.describe(at, path.Join(name, child))
		if err != nil {
			continue
		}
		if err := l.lines.Encode(guestapi.SpellNames(info)); err != nil {
			return err
		}
		if info.Type != api.TypeDir || depth == 1 {
			continue
		}
		if inner, _, err := open(name+"/"+child, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW); err == nil {
			err = l.add(inner, name+"/"+child, depth-1)
			inner.Close()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *describer) makeFolder(name string) (guestapi.Reply, error) {
	existing, info, err := open(name, unix.O_PATH)
	if err == nil {
		existing.Close()
		if !info.IsDir() {
			return guestapi.Reply{}, api.Errorf(api.InvalidArgument, "path exists, and is not a directory")
		}
		return d.reply(name, 0)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return guestapi.Reply{}, err
	}
	if err := transact(func(tx *transaction) error { return tx.makeFolders(name) }); err != nil {
		return guestapi.Reply{}, err
	}
	return d.reply(name, 1)
}

func remove(name string) (guestapi.Reply, error) {
	at, err := openPlace(name)
	if err == nil {
		defer at.close()
		_, err = os.Lstat(at.path())
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return guestapi.Reply{}, nil
	case err != nil:
		return guestapi.Reply{}, err
	}
	unlock, err := at.lock()
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer unlock()
	return guestapi.Reply{Count: 1}, removeIn(at)
}

// checkRemovable refuses a name that cannot be removed or renamed: ".", "..", a mount point, or a folder that
// every sandbox has.
func (p place) checkRemovable() error {
	switch {
	case p.base == "." || p.base == "..":
		return api.Errorf(api.InvalidArgument, "path must end in a name")
	case isMount(p.folder, p.base):
		return errMount
	}
	info, err := os.Lstat(p.path())
	if err != nil || !info.IsDir() {
		return nil //nolint:nilerr // the removal reports it
	}
	for _, name := range []string{guestapi.WorkDir, "/tmp", guestapi.UserHome, path.Dir(guestapi.UserHome)} {
		if needed, err := os.Lstat(name); err == nil && os.SameFile(info, needed) {
			return api.Errorf(api.InvalidArgument,
				"path is %s, which must stay as a mount must; name what is in it", name)
		}
	}
	return nil
}

func removeIn(at place) error {
	if err := at.checkRemovable(); err != nil {
		return err
	}
	root, err := os.OpenRoot(descriptorPath(at.folder))
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(at.base)
}
