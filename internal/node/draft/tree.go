package draft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A tree is an open folder whose files someone else may be changing. No method follows a link or leaves the folder.
type tree struct {
	top *os.File
	// owner gets all new files.
	owner account
	// foreign marks a folder of the host. The server does nothing there that the owner could not.
	foreign bool
	// upper is set for an overlay, and is its upper layer.
	upper *tree
}

// openForeign opens a folder of the host, whose path has no link in it.
func openForeign(name string) (tree, error) {
	top, err := openAt(unix.AT_FDCWD, name, unix.O_DIRECTORY, 0)
	if err != nil {
		return tree{}, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(top.Fd()), &stat); err != nil {
		top.Close()
		return tree{}, err
	}
	return tree{top: top, owner: ownerOf(&stat), foreign: true}, nil
}

// openOwn opens a folder in the state folder.
func openOwn(name string, owner account) (tree, error) {
	top, err := os.OpenFile(name, unix.O_DIRECTORY, 0)
	return tree{top: top, owner: owner}, err
}

func (t tree) close() { t.top.Close() }

func openAt(at int, name string, flags int, resolve uint64) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: resolve | unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	fd, err := unix.Openat2(at, name, &how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (t tree) open(name string, flags int) (*os.File, error) {
	return openAt(int(t.top.Fd()), name, flags, unix.RESOLVE_BENEATH)
}

// sub returns a folder as a tree of its own.
func (t tree) sub(name string) (tree, error) {
	top, err := t.open(name, unix.O_DIRECTORY)
	t.top, t.upper = top, nil
	return t, err
}

// isAbsent includes a path on whose way there is a file or a link.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (t tree) lstat(name string) (stat unix.Stat_t, err error) {
	place, err := t.open(name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return stat, err
	}
	defer place.Close()
	return stat, unix.Fstat(int(place.Fd()), &stat)
}

// status returns the zero status for a path with nothing there.
func (t tree) status(name string) (status, error) {
	stat, err := t.lstat(name)
	if isAbsent(err) {
		return status{}, nil
	}
	return statusOf(&stat), err
}

func (t tree) has(name string) bool {
	_, err := t.lstat(name)
	return err == nil
}

// errChanged means that a file is no longer as it was a moment ago.
var errChanged = errors.New("it changed while it was read")

// content opens a file, or the text of a link, and returns its status as of then.
func (t tree) content(name string, k kind) (io.ReadCloser, status, error) {
	flags := unix.O_NONBLOCK | unix.O_NOCTTY // in case it has become a pipe
	if k == link {
		flags = unix.O_PATH | unix.O_NOFOLLOW
	}
	opened, err := t.open(name, flags)
	if err != nil {
		return nil, status{}, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(int(opened.Fd()), &stat)
	now := statusOf(&stat)
	switch {
	case err != nil:
	case now.Kind != k:
		err = errChanged
	case t.foreign && !t.owner.may(&stat, unix.R_OK):
		err = unix.EACCES
	case k == file:
		return opened, now, nil
	}
	defer opened.Close()
	if err != nil {
		return nil, now, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(opened.Fd()), "", target)
	now.Size = int64(n)
	return io.NopCloser(bytes.NewReader(target[:max(n, 0)])), now, err
}

// text returns the content of a file of up to limit bytes, or "" if there is no such file.
func (t tree) text(name string, limit int64) (string, error) {
	content, now, err := t.content(name, file)
	if isAbsent(err) || errors.Is(err, errChanged) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer content.Close()
	if now.Size > limit {
		return "", refusal("%s is larger than %d KiB, which is the most that is read of it", name, limit>>10)
	}
	var all strings.Builder
	_, err = io.Copy(&all, io.LimitReader(content, limit))
	return all.String(), err
}

// A child is a name in a folder.
type child struct {
	name     string
	inode    uint64
	isFolder bool
}

// children lists a folder, or nothing if there is none.
func (t tree) children(name string) ([]child, error) {
	opened, err := t.open(name, unix.O_DIRECTORY)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer opened.Close()
	if t.foreign {
		if err := t.owner.check(opened, unix.R_OK|unix.X_OK); err != nil {
			return nil, err
		}
	}
	return t.read(name, opened)
}

// read lists an open folder. An overlay cannot if the host has deleted the folder beneath, and that is no deletion
// of what the upper layer has.
func (t tree) read(name string, opened *os.File) ([]child, error) {
	children, err := readFolder(opened)
	switch {
	case !isAbsent(err):
		return children, err
	case t.upper != nil:
		return t.upper.children(name)
	}
	return nil, nil
}

// readFolder parses the kernel's records itself, since package os drops their inode numbers.
func readFolder(opened *os.File) (all []child, err error) {
	const lengthAt, typeAt, nameAt = 16, 18, 19
	var buffer [8 << 10]byte
	for {
		n, err := unix.Getdents(int(opened.Fd()), buffer[:])
		if n <= 0 {
			return all, err
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			c := child{unix.ByteSliceToString(rest[nameAt:]), binary.NativeEndian.Uint64(rest),
				rest[typeAt] == unix.DT_DIR}
			var stat unix.Stat_t
			if rest[typeAt] == unix.DT_UNKNOWN && lstatAt(opened, c.name, &stat) == nil {
				c.isFolder = statusOf(&stat).Kind == folder
			}
			if c.name != "." && c.name != ".." {
				all = append(all, c)
			}
		}
	}
}

func lstatAt(parent *os.File, name string, stat *unix.Stat_t) error {
	return unix.Fstatat(int(parent.Fd()), name, stat, unix.AT_SYMLINK_NOFOLLOW)
}

// each calls visit for all that is below a folder, which skips a folder's content by returning [fs.SkipDir].
func (t tree) each(name string, visit func(name string, c child) error) error {
	children, err := t.children(name)
	if err != nil {
		return err
	}
	for _, c := range children {
		inner := join(name, c.name)
		err := visit(inner, c)
		if err == nil && c.isFolder {
			err = t.each(inner, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// A place is a name in an open folder, in which the tree's owner may write.
type place struct {
	parent *os.File
	name   string
	owner  account
}

func (p place) fd() int { return int(p.parent.Fd()) }

// at calls f with the place of a path.
func (t tree) at(name string, f func(place) error) error {
	parent, err := t.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer parent.Close()
	p := place{parent, path.Base(name), t.owner}
	if t.foreign {
		var stat unix.Stat_t
		if err = unix.Fstat(p.fd(), &stat); err == nil && !t.owner.may(&stat, unix.W_OK) {
			err = unix.EACCES
		}
		if stat.Mode&unix.S_ISGID != 0 {
			p.owner.gid = -1 // the folder hands down its own
		}
	}
	if err == nil {
		err = f(p)
	}
	return named(name, err)
}

// isAboutAFile is false for a failure of the machine, such as a full disk.
func isAboutAFile(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{
		unix.EACCES, unix.EPERM, unix.EROFS, unix.ENAMETOOLONG, unix.EBUSY, unix.ENOTEMPTY, unix.EEXIST, unix.EISDIR,
	}, errno)
}

// named adds a path to an error, which may be nil.
func named(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
