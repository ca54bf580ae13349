package guest

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// maxTrustFiles bounds the copies, of which each new value of a variable makes one. The longest unused goes first.
const maxTrustFiles = 24

// A trustFile is a file in [guestapi.TrustFolder], and what it is made from.
type trustFile struct {
	path   string
	format *trustFormat
	reader account
	ours   string
	own    []string

	made     bool
	versions []sourceVersion // of own, when it was made
	err      error
}

type sourceVersion struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

type trustFiles struct {
	recent []*trustFile // the last used is last
	count  int
}

// get returns the path of a file that is up to date. The sandbox's own files are read with the account's rights.
func (t *trustFiles) get(format *trustFormat, reader account, ours string, own ...string) (string, error) {
	i := slices.IndexFunc(t.recent, func(f *trustFile) bool {
		return f.format == format && f.reader.uid == reader.uid && f.ours == ours && slices.Equal(f.own, own)
	})
	var f *trustFile
	if i >= 0 {
		f = t.recent[i]
		t.recent = slices.Delete(t.recent, i, i+1)
	} else {
		t.count++
		path := guestapi.TrustFolder + "/" + strconv.Itoa(t.count) + "-" + format.name
		f = &trustFile{path: path, format: format, reader: reader, ours: ours, own: own}
	}
	if t.recent = append(t.recent, f); len(t.recent) > maxTrustFiles {
		_ = os.Remove(t.recent[0].path) // it may never have been made
		t.recent = slices.Delete(t.recent, 0, 1)
	}
	f.update()
	return f.path, f.err
}

func (t *trustFiles) refresh() {
	for _, f := range t.recent {
		f.update()
	}
}

func (f *trustFile) update() {
	var versions []sourceVersion
	var sources []*os.File
	defer func() { guestapi.CloseAll(sources) }()
	_ = f.reader.do(func() error {
		for _, name := range f.own {
			file, _, err := openRegular(name, os.O_RDONLY)
			if err != nil {
				continue
			}
			var stat unix.Stat_t
			_ = unix.Fstat(int(file.Fd()), &stat) // which has just worked
			version := sourceVersion{stat.Dev, stat.Ino, stat.Size, stat.Ctim}
			if slices.Contains(versions, version) {
				file.Close() // a link to an earlier one
			} else {
				versions, sources = append(versions, version), append(sources, file)
			}
		}
		return nil
	})
	if f.made && slices.Equal(versions, f.versions) {
		return
	}
	f.versions, f.err = versions, f.replace(sources)
	f.made = f.err == nil || errors.Is(f.err, errNoJavaStore)
}

// replace changes the file in one step, since programs may be reading it.
func (f *trustFile) replace(sources []*os.File) error {
	next := f.path + ".new"
	_ = os.Remove(next) // the sandbox's root can put a link there
	defer os.Remove(next)
	isPrivate := f.format.isVerbatim && len(sources) > 0 && !isForAnyone(f.own[0])
	mode := os.FileMode(0o444)
	if isPrivate {
		mode = 0o400
	}
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	err = f.format.write(file, f.ours, sources)
	if err == nil && isPrivate {
		err = file.Chown(f.reader.uid, -1)
	}
	if err = errors.Join(err, file.Close()); errors.Is(err, errNothingToAdd) {
		err = errors.Join(os.Remove(next), os.Symlink(f.ours, next))
	}
	if err != nil {
		return err
	}
	return os.Rename(next, f.path)
}

// isForAnyone reports whether an account with no rights of its own can read a file.
func isForAnyone(name string) bool {
	const nobody = 65534
	return account{uid: nobody, gid: nobody}.do(func() error {
		file, _, err := openRegular(name, os.O_RDONLY)
		if err == nil {
			file.Close()
		}
		return err
	}) == nil
}
