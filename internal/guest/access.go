package guest

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// setAccess follows a link, as chown and chmod do.
func (d *describer) setAccess(r *guestapi.SetAccess) (guestapi.Reply, error) {
	if err := checkMode(r.Mode); err != nil {
		return guestapi.Reply{}, err
	}
	return onPath(r.Path, func(name string) (guestapi.Reply, error) {
		file, _, err := open(name, unix.O_PATH)
		if err != nil {
			return guestapi.Reply{}, err
		}
		defer file.Close()
		// The owner comes first, since a new one clears the set-id bits.
		if r.UID != nil || r.GID != nil {
			unchanged := new(-1)
			err = unix.Chown(descriptorPath(file), *cmp.Or(r.UID, unchanged), *cmp.Or(r.GID, unchanged))
		}
		if err == nil && r.Mode != nil {
			err = unix.Chmod(descriptorPath(file), *r.Mode)
		}
		if err != nil {
			return guestapi.Reply{}, err
		}
		return d.reply(name, 0)
	})
}

// checkMode refuses permissions that no command here could give a file. They may be nil.
func checkMode(mode *uint32) error {
	if mode != nil && *mode&(unix.S_ISUID|unix.S_ISGID) != 0 && setIDForbidden.Load() {
		return api.Errorf(api.PermissionDenied,
			"mode has a set-id bit, which a sandbox that writes to a folder of the host cannot set")
	}
	return nil
}

// checkWithinWork leaves any other fault of the path to the call that uses it.
func checkWithinWork(name string) (guestapi.Reply, error) {
	work, _, err := open(guestapi.WorkDir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer work.Close()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH}
	// The kernel gives up on ".." if anything on the machine was renamed or mounted meanwhile.
	const tries = 1000
	for range tries {
		switch fd, err := unix.Openat2(int(work.Fd()), "."+strings.TrimPrefix(name, guestapi.WorkDir), &how); {
		case errors.Is(err, unix.EAGAIN):
			continue
		case errors.Is(err, unix.EXDEV):
			return guestapi.Reply{}, api.Errorf(api.InvalidArgument,
				"path leads through a link that is absolute or leaves the workspace; name the link's target instead")
		case err == nil:
			unix.Close(fd)
		}
		return guestapi.Reply{}, nil
	}
	return guestapi.Reply{}, api.Errorf(api.Unavailable, "path cannot be followed while so much is renamed; try again")
}
