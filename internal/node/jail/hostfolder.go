package jail

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A HostFolder is a folder of the machine that an operator has made a workspace.
type HostFolder struct {
	// Path has no link in it.
	Path                  string
	ReadOnly, WritableGit bool
}

// The reasons for which a folder cannot be shown.
var (
	ErrNotFolder   = errors.New("it is not a folder that the server can open, or a link has taken the place of one")
	ErrNotOwn      = errors.New("it does not belong to the server's user, who could not write there as its owner")
	ErrUnmappable  = errors.New("its file system has no id-mapped mounts")
	ErrUnguardable = errors.New("its git settings cannot be guarded, since a folder in .git is closed to its owner, or .git/modules and .git/worktrees hold too much")
)

// CheckFolder reports why a folder could not be mounted for sandboxes that have the given ids.
func (l *Launcher) CheckFolder(f HostFolder, spec Spec) error {
	mount, err := l.cloneFolder(f, spec)
	if err == nil {
		mount.Close()
	}
	return err
}

// BindFolder is [Jail.BindWorkspace] for a folder of the machine, whose owner the sandbox's user then is.
// For a rootless server that takes a spec in which that user has the server's own id.
func (j *Jail) BindFolder(ctx context.Context, f HostFolder) error {
	mount, err := j.launcher.cloneFolder(f, j.spec)
	if err != nil {
		return err
	}
	defer mount.Close()
	if !f.ReadOnly {
		filter, err := assemble(setIDPolicy())
		if err == nil {
			_, err = j.Call(ctx, guestapi.Request{NoSetID: filter})
		}
		if err != nil {
			return err
		}
	}
	return j.bindWork(mount, func() error {
		if f.ReadOnly || f.WritableGit {
			return nil
		}
		return guardRepository(mount, j.spec.IDs.Host(guestapi.UserID))
	})
}

func (l *Launcher) cloneFolder(f HostFolder, spec Spec) (*os.File, error) {
	var stat unix.Stat_t
	// A sandbox that has a folder above it could otherwise lead it anywhere.
	folder, err := resolve(unix.AT_FDCWD, f.Path, unix.OpenHow{Flags: unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS})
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
	idMap, err := l.idMap(asUser(stat.Uid, spec.IDs), asUser(stat.Gid, spec.IDs))
	if err != nil {
		return nil, err
	}
	attributes.Attr_set, attributes.Userns_fd = attributes.Attr_set|unix.MOUNT_ATTR_IDMAP, uint64(idMap.Fd())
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
