package guest

import (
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

var errNotNew = api.Errorf(api.Conflict, "path exists already, and the call does not allow it to be replaced")

// writeFile creates or replaces a file. It changes nothing until all of the content has arrived.
func writeFile(name string, r *guestapi.Write, content io.Reader) (guestapi.Reply, error) {
	if err := checkMode(r.Mode); err != nil {
		return guestapi.Reply{}, err
	}
	realName, exists, err := findWritable(name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	if exists && r.OnlyNew {
		return guestapi.Reply{}, errNotNew
	}
	folder, base := path.Split(realName)
	if base == "" {
		return guestapi.Reply{}, api.Errorf(api.InvalidArgument, "path ends in a slash; add the name of the file")
	}
	d, err := stageFile(folder)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer d.close()
	if d.refusal != nil && !exists {
		return guestapi.Reply{}, d.refusal
	}
	if err := d.add(content, make([]byte, guestapi.CopyBytes)); err != nil {
		return guestapi.Reply{}, err
	}
	var info fs.FileInfo
	err = transact(func(tx *transaction) error {
		if err := tx.makeFolders(folder); err != nil {
			return err
		}
		t, err := lockTarget(realName, os.O_WRONLY)
		if err != nil {
			return err
		}
		defer t.close()
		info, err = t.save(d, r)
		return err
	})
	if err != nil {
		return guestapi.Reply{}, err
	}
	written := describe(name, info)
	written.Attributes = r.Attributes
	return guestapi.Reply{File: written}, nil
}

// findWritable returns the name that a write changes, which for a link is where that leads, even if
// nothing is there yet.
func findWritable(name string) (realName string, exists bool, err error) {
	file, _, err := openRegular(name, os.O_WRONLY)
	if err == nil {
		exists = true
		file.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", false, err
	}
	const maxLinks = 40 // as the kernel has it
	for range maxLinks {
		link, err := readLink(name)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			return name, exists, nil
		} else if err != nil {
			return "", false, err
		}
		folder, _ := path.Split(name)
		name = link
		if !path.IsAbs(link) {
			name = folder + link
		}
	}
	return "", false, unix.ELOOP
}

func readLink(name string) (string, error) {
	at, err := openPlace(name)
	if err != nil {
		return "", err
	}
	defer at.close()
	return os.Readlink(at.path())
}

// A target is a locked place that a write is about to change.
type target struct {
	place
	// old is the file that is there, if any.
	old     *os.File
	info    fs.FileInfo
	release []func()
}

// lockTarget opens the file that has this name, which is not that of a link, with the given flags.
func lockTarget(name string, flags int) (*target, error) {
	at, err := openPlace(name)
	if err != nil {
		return nil, err
	}
	t := &target{place: at, release: []func(){at.close}}
	if err := t.lockAndOpen(flags); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *target) lockAndOpen(flags int) error {
	unlock, err := t.lock()
	if err != nil {
		return err
	}
	t.release = append(t.release, unlock)
	t.old, t.info, err = openRegularAt(int(t.folder.Fd()), t.base, flags|unix.O_NOFOLLOW)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	t.release = append(t.release, func() { t.old.Close() })
	if statOf(t.info).Nlink == 1 {
		return nil
	}
	unlock, err = lockContent(t.old)
	if err != nil {
		return err
	}
	t.release = append(t.release, unlock)
	t.info, err = t.old.Stat() // the last holder may have written to it
	return err
}

func (t *target) close() {
	for _, release := range slices.Backward(t.release) {
		release()
	}
}

// save makes a complete staged file the target's content. It cannot be undone, so it must come last in a transaction.
func (t *target) save(d *stagedFile, r *guestapi.Write) (fs.FileInfo, error) {
	create := func(at place) error {
		return d.saveAt(at, func(file *os.File) error { return t.setMetadata(file, r) })
	}
	var err error
	switch {
	case t.old == nil:
		err = t.add(create)
	case r.OnlyNew:
		err = errNotNew
	case t.canBeReplacedBy(d):
		err = t.replace(create)
	default:
		err = overwrite(t.old, t.info, d, r)
	}
	if err != nil {
		return nil, err
	}
	return os.Lstat(t.path())
}

// canBeReplacedBy is false where a rename is not allowed, or would change more than the content.
func (t *target) canBeReplacedBy(d *stagedFile) bool {
	stat := statOf(t.info)
	if d.refusal != nil || stat.Nlink > 1 || isMount(t.old, "") {
		return false
	}
	return d.file.Chown(int(stat.Uid), int(stat.Gid)) == nil
}

// setMetadata gives a new file what the request names, and otherwise the old file's owner and permissions.
func (t *target) setMetadata(file *os.File, r *guestapi.Write) error {
	if err := setAttributes(file, r.Attributes); err != nil {
		return err
	}
	if t.old != nil {
		stat := statOf(t.info)
		if err := file.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			return err
		}
	}
	switch {
	case r.Mode != nil:
		return unix.Fchmod(int(file.Fd()), *r.Mode)
	case t.old != nil:
		return file.Chmod(t.info.Mode().Perm())
	}
	return nil
}
