package guest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A place is a name in a folder that is open, so that no link on the way to it can lead into /proc.
type place struct {
	folder *os.File
	base   string
}

func openPlace(name string) (place, error) {
	folder, base := path.Split(strings.TrimRight(name, "/"))
	opened, _, err := open(cmp.Or(folder, "/"), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT // nothing lies below a file
	}
	return place{opened, cmp.Or(base, ".")}, err
}

func (p place) path() string  { return descriptorPath(p.folder) + "/" + p.base }
func (p place) close()        { p.folder.Close() }
func (p place) unlink() error { return unix.Unlinkat(int(p.folder.Fd()), p.base, 0) }

// add has create make something at this place, which is free.
func (p place) add(create func(place) error) error {
	if err := create(p); err != nil {
		return err
	}
	// Setting only the time of a file tells those who watch its folder that it has been written.
	if info, err := os.Lstat(p.path()); err == nil && info.Mode().IsRegular() {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.Timespec(statOf(info).Mtim)}
		_ = unix.UtimesNanoAt(int(p.folder.Fd()), p.base, times, unix.AT_SYMLINK_NOFOLLOW)
	}
	return nil
}

// replace has create make something under a temporary name, and renames that to this place.
func (p place) replace(create func(place) error) error {
	temporary := temporaryPlace(p.folder)
	err := create(temporary)
	if err == nil {
		err = temporary.renameOver(p)
	}
	if err != nil {
		_ = temporary.unlink()
	}
	return err
}

// renameOver is for a temporary name, which a rename leaves if both are links to one file.
func (p place) renameOver(target place) error {
	if err := unix.Rename(p.path(), target.path()); err != nil {
		return err
	}
	_ = p.unlink()
	return nil
}

// A version tells whether a file has been replaced or written to.
type version struct {
	inode    uint64
	size     int64
	modified syscall.Timespec
}

func versionOf(info fs.FileInfo) version {
	stat := statOf(info)
	return version{stat.Ino, stat.Size, stat.Mtim}
}

// version is zero if nothing is at the place.
func (p place) version() version {
	info, err := os.Lstat(p.path())
	if err != nil {
		return version{}
	}
	return versionOf(info)
}

func statOf(info fs.FileInfo) *syscall.Stat_t {
	stat, _ := info.Sys().(*syscall.Stat_t) // it always is on Linux
	return stat
}
