package guest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	maxEditBytes    = 64 << 20
	maxEditAttempts = 5
)

var errEditTooLarge = api.Errorf(api.TooLarge,
	"an edit works on files of up to %d MiB, before and after; use a command such as sed", maxEditBytes>>20)

// errChanged reports a write by a command or a program of the host, which take no lock that an edit could wait for.
var errChanged = api.Errorf(api.Conflict, "a program keeps changing the file, so it was not edited; try again")

// editing allows one edit at a time, to bound the guest's memory. Its holder must not wait for a lock on a file.
var editing sync.Mutex

// editFile holds the file's lock from its read to its write, so that it undoes no other call's change.
func editFile(name string, r *guestapi.Edit) (reply guestapi.Reply, err error) {
	for range maxEditAttempts {
		err = transact(func(*transaction) error {
			reply, err = editOnce(name, r)
			return err
		})
		if !errors.Is(err, errChanged) {
			break
		}
	}
	return reply, err
}

func editOnce(name string, r *guestapi.Edit) (guestapi.Reply, error) {
	realName, _, err := findWritable(name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	t, err := lockTarget(realName, os.O_RDWR)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer t.close()
	if t.old == nil {
		return guestapi.Reply{}, unix.ENOENT
	}
	folder, _ := path.Split(realName)
	d, err := stageFile(folder)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer d.close()
	count, err := stageEdit(d, t.old, t.info.Size(), r)
	if t.version() != versionOf(t.info) {
		return guestapi.Reply{}, errChanged
	} else if err != nil {
		return guestapi.Reply{}, err
	}
	info, err := t.save(d, &guestapi.Write{Attributes: attributesOfOpen(t.old)})
	if err != nil {
		return guestapi.Reply{}, err
	}
	return guestapi.Reply{File: describe(name, info), Count: count}, nil
}

// stageEdit writes the edited content of a file to a staged file, and returns the number of replacements.
func stageEdit(d *stagedFile, file *os.File, size int64, r *guestapi.Edit) (int, error) {
	if size > maxEditBytes {
		return 0, errEditTooLarge
	}
	editing.Lock()
	defer editing.Unlock()
	content, err := io.ReadAll(io.LimitReader(file, size))
	if err != nil {
		return 0, err
	}
	content, count, err := replaceInOrder(content, r.Replacements())
	if err != nil {
		return 0, err
	}
	return count, d.add(bytes.NewReader(content), nil)
}
