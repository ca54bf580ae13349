package guest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// onPath calls f with the absolute form of p, under the permissions of its user.
func onPath(p guestapi.Path, f func(name string) (guestapi.Reply, error)) (reply guestapi.Reply, err error) {
	account, err := findAccount(p.User)
	if err != nil {
		return reply, err
	}
	err = account.do(func() error {
		if p.Sudo && sudoOffered.Load() {
			if err := raiseCapabilities(); err != nil {
				return err
			}
		}
		reply, err = f(account.absolute(p.Name))
		return err
	})
	return reply, err
}

// absolute does not clean the name: after a link, only the kernel knows what ".." is.
func (a account) absolute(name string) string {
	name = guestapi.ParseName(name)
	if name == "~" || strings.HasPrefix(name, "~/") {
		return a.home + name[1:]
	}
	if path.IsAbs(name) {
		return name
	}
	return workDir() + "/" + name
}

// open opens a caller's path. Through /proc, a link could reach the guest's own
// memory and descriptors, so neither magic links nor procfs are allowed.
func open(name string, flags int) (*os.File, fs.FileInfo, error) {
	return openAt(unix.AT_FDCWD, name, flags)
}

func openAt(folder int, name string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := openUnchecked(folder, name, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && isInProc(file) {
		err = errInProc
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// openUnchecked follows no magic link, but may open a file of /proc.
func openUnchecked(folder int, name string, flags int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(folder, name, &how)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// isInProc is also true where it cannot tell.
func isInProc(file *os.File) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &system) != nil || system.Type == unix.PROC_SUPER_MAGIC
}

var (
	errInProc = api.Errorf(api.PermissionDenied,
		"path leads into /proc, where this call is not allowed; use a command such as cat")
	errFolder = api.Errorf(api.InvalidArgument,
		"path is a folder, not a regular file; list it with a command such as ls")
	errNotRegular = api.Errorf(api.InvalidArgument,
		"path is not a regular file, but a pipe, socket or device; use a command on it")
)

// openRegular opens a regular file, and refuses anything else without blocking on it.
func openRegular(name string, flags int) (*os.File, fs.FileInfo, error) {
	return openRegularAt(unix.AT_FDCWD, name, flags)
}

func openRegularAt(folder int, name string, flags int) (*os.File, fs.FileInfo, error) {
	// Merely opening a FIFO would wake whoever waits at its other end.
	var stat unix.Stat_t
	if unix.Fstatat(folder, name, &stat, 0) == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, nil, wrongType(stat.Mode&unix.S_IFMT == unix.S_IFDIR)
	}
	file, info, err := openAt(folder, name, flags|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err == nil && !info.Mode().IsRegular() {
		file.Close()
		return nil, nil, wrongType(info.IsDir())
	}
	return file, info, err
}

func wrongType(isFolder bool) error {
	if isFolder {
		return errFolder
	}
	return errNotRegular
}

// descriptorPath names the very file that is open.
func descriptorPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// openNearestFolder opens a folder or, if it does not exist, the nearest of its parents that does.
func openNearestFolder(name string) (folder *os.File, exists bool, err error) {
	for exists = true; ; exists = false {
		folder, _, err = open(cmp.Or(name, "/"), unix.O_PATH|unix.O_DIRECTORY)
		if !errors.Is(err, fs.ErrNotExist) || name == "" {
			return folder, exists, err
		}
		name, _ = path.Split(strings.TrimRight(name, "/"))
	}
}

// isMount reports whether something is mounted at a name in a folder, or on the open file itself if name is empty.
func isMount(folder *os.File, name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(int(folder.Fd()), name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

var errMount = api.Errorf(api.InvalidArgument,
	"path is or holds a mount, such as /work or the home folder, which must stay; name what is in it")
