package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// MaxDepth bounds the descriptors of a walk.
	MaxDepth = 512
	// entryBytes is what even an empty file counts as, since inodes run out too.
	entryBytes = 256
)

// ErrTooDeep means that a folder is nested too deeply to be measured.
var ErrTooDeep = errors.New("folders are nested too deeply")

// IsFull reports whether an error comes from a disk with no room left.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Measure returns the disk that the files in a folder take. Hostile code may be
// changing them: it follows no link, opens only folders, and passes over what has gone.
func Measure(folder string) (int64, error) {
	top, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	w := walk{linked: map[uint64]bool{}}
	err = w.visit(top, 0)
	return w.total, err
}

// BytesOf returns the disk that one entry counts as.
func BytesOf(stat *unix.Stat_t) int64 { return max(stat.Blocks*512, entryBytes) }

// Empty reports whether a folder has no entries.
func Empty(folder string) bool {
	opened, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer opened.Close()
	_, err = opened.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

type walk struct {
	total  int64
	linked map[uint64]bool // the inodes with several names that are counted already
}

func (w *walk) visit(folder *os.File, depth int) error {
	defer folder.Close()
	if depth == MaxDepth {
		return ErrTooDeep
	}
	for {
		names, err := folder.Readdirnames(256)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ENOENT) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := w.count(folder, name, depth); err != nil {
				return err
			}
		}
	}
}

func (w *walk) count(folder *os.File, name string, depth int) error {
	var stat unix.Stat_t
	if unix.Fstatat(int(folder.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || w.linked[stat.Ino] {
		return nil //nolint:nilerr // the file has gone
	}
	w.total += BytesOf(&stat)
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if stat.Nlink > 1 {
			w.linked[stat.Ino] = true
		}
		return nil
	}
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	if fd, err := unix.Openat(int(folder.Fd()), name, flags, 0); err == nil {
		return w.visit(os.NewFile(uintptr(fd), name), depth+1)
	}
	return nil
}
