package rootfs

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// The reasons for which a folder cannot be shown.
var (
	ErrNotFolder  = errors.New("it is not a folder that the server can open, or a link has taken the place of one")
	ErrNotOwn     = errors.New("it does not belong to the server's user, who could not write there as its owner")
	ErrUnmappable = errors.New("its file system has no id-mapped mounts")
	ErrUnhidable  = errors.New("the paths to hide in it cannot be covered")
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
	attributes := unix.MountAttr{Attr_set: harmless}
	if f.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	switch {
	case f.Mount != nil:
		w.mount, err = borrowMount(f.Mount, attributes)
	case f.Foreign:
		w.mount, err = m.cloneForeign(f, spec, attributes)
	default:
		w.mount, err = cloneMount(f.Path, 0, attributes)
	}
	return w, err
}

// borrowMount sets the attributes of a caller's detached mount, and returns a second descriptor of it.
func borrowMount(mount *os.File, attributes unix.MountAttr) (*os.File, error) {
	// Private, so that nothing mounted below it in the sandbox reaches the host.
	attributes.Propagation = unix.MS_PRIVATE
	if err := unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
		return nil, err
	}
	return duplicate(mount)
}

// Close leaves a mount that was attached in its place.
func (w Work) Close() error { return w.mount.Close() }

func (m *Mounter) cloneForeign(f runtime.Folder, spec runtime.Spec, attributes unix.MountAttr) (*os.File, error) {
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
	if spec.Rootless {
		if stat.Uid != 0 && !f.ReadOnly {
			return nil, ErrNotOwn
		}
		// Only root may look beneath what is mounted inside.
		return cloneMountAt(int(folder.Fd()), "", unix.AT_RECURSIVE, attributes)
	}
	idMap, err := m.idMap(asUser(stat.Uid, spec), asUser(stat.Gid, spec))
	if err != nil {
		return nil, err
	}
	defer idMap.Close()
	attributes.Attr_set |= unix.MOUNT_ATTR_IDMAP
	attributes.Userns_fd = uint64(idMap.Fd())
	mount, err := cloneMountAt(int(folder.Fd()), "", 0, attributes)
	if errors.Is(err, unix.EINVAL) {
		err = ErrUnmappable
	}
	return mount, err
}

// asUser maps one id of the host to the sandbox's user, and no other to anyone.
// gVisor makes every file as the sandbox's root and then gives it away, so there root also keeps its own id.
func asUser(id uint32, spec runtime.Spec) []syscall.SysProcIDMap {
	mapping := []syscall.SysProcIDMap{{ContainerID: int(id), HostID: spec.IDs.Host(guestapi.UserID), Size: 1}}
	if root := spec.IDs.Host(0); spec.Isolation == api.IsolationGVisor {
		mapping = append(mapping, syscall.SysProcIDMap{ContainerID: root, HostID: root, Size: 1})
	}
	return mapping
}
