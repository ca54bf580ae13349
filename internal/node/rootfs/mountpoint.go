package rootfs

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/image"
)

// ErrDisplaced means that a link or a file is on the way to a mount point.
var ErrDisplaced = errors.New("a link or a file has taken the place of a folder")

// mountPoint opens the place for a mount in the staged root, and makes it if it is missing.
// It follows no link, by which a snapshot could lead a tree over another, or out from under its cover.
func mountPoint(tree image.Tree, isFolder bool) (*os.File, error) {
	root, err := resolve(unix.AT_FDCWD, "root", unix.OpenHow{})
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if tree.Cover {
		return openInRoot(root, tree.At)
	}
	return openOrMake(root, tree.At, isFolder)
}

func openOrMake(root *os.File, name string, isFolder bool) (*os.File, error) {
	file, err := openInRoot(root, name)
	if !errors.Is(err, unix.ENOENT) {
		return file, err
	}
	parent, err := openOrMake(root, path.Dir(name), true)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	fd := int(parent.Fd())
	base := path.Base(name)
	if isFolder {
		err = unix.Mkdirat(fd, base, 0o755)
	} else {
		err = unix.Mknodat(fd, base, unix.S_IFREG|0o644, 0)
	}
	var stat unix.Stat_t
	if err = errors.Join(err, unix.Fstat(fd, &stat)); err != nil {
		return nil, err
	}
	if err := unix.Fchownat(fd, base, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	return openInRoot(root, name)
}

func openInRoot(root *os.File, name string) (*os.File, error) {
	file, err := resolve(int(root.Fd()), name, unix.OpenHow{Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return nil, ErrDisplaced
	}
	return file, err
}

// resolve opens a place, and not what is there.
func resolve(folder int, name string, how unix.OpenHow) (*os.File, error) {
	how.Flags |= unix.O_PATH | unix.O_CLOEXEC
	for {
		fd, err := unix.Openat2(folder, name, &how)
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		// EAGAIN means that some mount or rename on the machine raced with a "..".
		if !errors.Is(err, unix.EAGAIN) {
			return nil, err
		}
	}
}
