package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

const maxProcFileBytes = 1 << 20

// harmlessOfProcess are the entries of a process's folder that have nothing from its memory or its descriptors.
var harmlessOfProcess = []string{"cgroup", "limits", "mountinfo", "mounts", "net", "stat", "statm", "status"}

// openToRead is [openRegular] for reading, and also takes the harmless files of /proc.
// Those and the files of /sys state a size that is not theirs, so it returns a copy of one.
func openToRead(name string) (*os.File, fs.FileInfo, error) {
	file, info, err := openRegular(name, os.O_RDONLY)
	if errors.Is(err, errInProc) {
		if file, err = openHarmless(name); err != nil {
			return nil, nil, err
		}
	} else if err != nil || !isInSys(file) {
		return file, info, err
	}
	defer file.Close()
	return copyToMemory(file)
}

func isInSys(file *os.File) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &system) == nil && system.Type == unix.SYSFS_MAGIC
}

func copyToMemory(original *os.File) (*os.File, fs.FileInfo, error) {
	info, err := original.Stat()
	if err != nil {
		return nil, nil, err
	}
	content, err := io.ReadAll(io.LimitReader(original, maxProcFileBytes+1))
	if err != nil {
		return nil, nil, err
	} else if len(content) > maxProcFileBytes {
		return nil, nil, api.Errorf(api.TooLarge,
			"path is a file of the kernel's with more than %d bytes; use cat", maxProcFileBytes)
	}
	fd, err := unix.MemfdCreate("copy", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), original.Name())
	_, err = file.WriteAt(content, 0)
	if err = errors.Join(err, file.Chmod(info.Mode().Perm())); err == nil {
		info, err = file.Stat()
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func openHarmless(name string) (*os.File, error) {
	file, err := openUnchecked(unix.AT_FDCWD, name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	// The kernel's name for what is open has no link in it, whatever the caller's had.
	resolved, err := os.Readlink(descriptorPath(file))
	if err != nil || !isInProc(file) || !isHarmless(resolved) {
		file.Close()
		return nil, errInProc
	}
	return file, nil
}

func isHarmless(name string) bool {
	within, found := strings.CutPrefix(name, "/proc/")
	first, rest, _ := strings.Cut(within, "/")
	if _, err := strconv.Atoi(first); err != nil {
		return found
	}
	entry, _, _ := strings.Cut(rest, "/")
	return slices.Contains(harmlessOfProcess, entry)
}
