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
// Those have no size, so it returns a copy of one.
func openToRead(name string) (*os.File, fs.FileInfo, error) {
	file, info, err := openRegular(name, os.O_RDONLY)
	if !errors.Is(err, errInProc) {
		return file, info, err
	}
	content, mode, err := readHarmless(name)
	if err != nil {
		return nil, nil, err
	}
	fd, err := unix.MemfdCreate("proc", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file = os.NewFile(uintptr(fd), name)
	_, err = file.WriteAt(content, 0)
	if err = errors.Join(err, file.Chmod(mode)); err == nil {
		info, err = file.Stat()
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func readHarmless(name string) ([]byte, fs.FileMode, error) {
	file, err := openUnchecked(unix.AT_FDCWD, name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	// The kernel's name for what is open has no link in it, whatever the caller's had.
	resolved, err := os.Readlink(descriptorPath(file))
	if err != nil || !isInProc(file) || !isHarmless(resolved) {
		return nil, 0, errInProc
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxProcFileBytes+1))
	if len(content) > maxProcFileBytes {
		err = api.Errorf(api.TooLarge, "path is a file of /proc with more than %d bytes; use cat", maxProcFileBytes)
	}
	return content, info.Mode().Perm(), err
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
