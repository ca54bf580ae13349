package rootfs

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// The reasons for which a folder cannot be shown.
var (
	ErrNotFolder   = errors.New("it is not a folder that the server can open, or a link has taken the place of one")
	ErrNotOwn      = errors.New("it does not belong to the server's user, who could not write there as its owner")
	ErrUnmappable  = errors.New("its file system has no id-mapped mounts")
	ErrUnguardable = errors.New("its git settings cannot be guarded, since a folder in .git is closed to its owner, " +
		"or .git/modules and .git/worktrees hold too much")
)

const harmless = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// A Work is a detached mount of a workspace's folder. Close it afterwards.
type Work struct {
	mount  *os.File
	folder runtime.Folder
	user   int
}

// OpenWork prepares to mount a folder in a sandbox with the given ids.
// For a foreign folder and a rootless server, the sandbox's user must have the server's own id.
func (m *Mounter) OpenWork(f runtime.Folder, spec runtime.Spec) (w Work, err error) {
	w = Work{folder: f, user: spec.IDs.Host(guestapi.UserID)}
	if f.Foreign {
		w.mount, err = m.cloneForeign(f, spec)
	} else {
		w.mount, err = cloneMount(f.Path, 0, unix.MountAttr{Attr_set: harmless})
	}
	return w, err
}

// Attach mounts the folder on /work. The calling thread is in the sandbox's mount namespace, and must end afterwards.
func (w Work) Attach() error {
	err := unix.MoveMount(int(w.mount.Fd()), "", unix.AT_FDCWD, guestapi.WorkDir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	if err != nil || !w.folder.Foreign || w.folder.ReadOnly || w.folder.WritableGit {
		return err
	}
	return guardRepository(w.mount, w.user)
}

// Close leaves a mount that was attached in its place.
func (w Work) Close() error { return w.mount.Close() }

func (m *Mounter) cloneForeign(f runtime.Folder, spec runtime.Spec) (*os.File, error) {
	var stat unix.Stat_t
	// A sandbox that has a folder above it could otherwise lead it anywhere.
	how := unix.OpenHow{Flags: unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS}
	folder, err := resolve(unix.AT_FDCWD, f.Path, how)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNotFolder, err)
	}
	defer folder.Close()
	if err := unix.Fstat(int(folder.Fd()), &stat); err != nil {
		return nil, err
	}
	attributes := unix.MountAttr{Attr_set: harmless}
	if f.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if spec.Rootless {
		if stat.Uid != 0 && !f.ReadOnly {
			return nil, ErrNotOwn
		}
		// Only root may look beneath what is mounted inside.
		return cloneMountAt(int(folder.Fd()), "", unix.AT_RECURSIVE, attributes)
	}
	idMap, err := m.idMap(asUser(stat.Uid, spec.IDs), asUser(stat.Gid, spec.IDs))
	if err != nil {
		return nil, err
	}
	attributes.Attr_set |= unix.MOUNT_ATTR_IDMAP
	attributes.Userns_fd = uint64(idMap.Fd())
	mount, err := cloneMountAt(int(folder.Fd()), "", 0, attributes)
	if errors.Is(err, unix.EINVAL) {
		err = ErrUnmappable
	}
	return mount, err
}

// asUser maps one id of the host to the sandbox's user, and no other to anyone.
func asUser(id uint32, owner ids.Range) []syscall.SysProcIDMap {
	return []syscall.SysProcIDMap{{ContainerID: int(id), HostID: owner.Host(guestapi.UserID), Size: 1}}
}
