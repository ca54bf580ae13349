package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// Attach mounts the folder at its place. The calling thread is in the sandbox's mount namespace, and must end
// afterwards. After an error the sandbox may see what it should not, and must run nothing.
func (w Work) Attach() error {
	substitutes, err := substitutesOf(w.folder.Covers)
	if err != nil {
		return err
	}
	if err := actAs(w.user); err != nil {
		return err
	}
	at := cmp.Or(w.folder.At, guestapi.WorkDir)
	place, err := openPlace(at)
	if err != nil {
		return err
	}
	defer place.Close()
	if len(substitutes) == 0 {
		return w.attachGuarded(place)
	}
	if !w.folder.ReadOnly {
		if err := w.attachGuarded(place); err != nil {
			return err
		}
		return Cover(at, w.folder.Covers)
	}
	h, err := newHider(place)
	if err != nil {
		return unhidable(err)
	}
	defer h.close()
	if err := w.attachGuarded(h.store); err != nil {
		return err
	}
	return unhidable(h.omit(at, substitutes))
}

func (w Work) attachGuarded(place *os.File) error {
	err := attachMount(w.mount, place)
	if err != nil || !w.folder.Foreign || w.folder.ReadOnly || w.folder.WritableGit {
		return err
	}
	if err := guardGit(w.mount, w.folder.Path); err != nil {
		return fmt.Errorf("making .git read-only: %w", err)
	}
	return nil
}

// openPlace opens a mount point. It makes none, since the path may lie in another mounted folder.
func openPlace(at string) (*os.File, error) {
	place, err := resolve(unix.AT_FDCWD, at, unix.OpenHow{Flags: unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS})
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, image.RefusePlace(at, "no folder is there, and none is made inside another mounted folder")
	case errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR):
		return nil, image.RefusePlace(at, "a link or a file is on the way")
	case errors.Is(err, unix.EACCES):
		return nil, image.RefusePlace(at, "a folder on the way is closed")
	}
	return place, err
}

// actAs gives the calling thread the file system ids of the sandbox's user, and keeps its capabilities.
// Those alone do not open a file of an id-mapped mount whose group has no mapping.
func actAs(user int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&header, &capabilities[0]); err != nil {
		return err
	}
	_, _ = unix.SetfsgidRetGid(user) // neither call reports a failure
	_, _ = unix.SetfsuidRetUid(user)
	return unix.Capset(&header, &capabilities[0])
}
