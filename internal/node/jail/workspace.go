package jail

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const harmless = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// BindWorkspace mounts a folder of the state folder on /work. Doing so in a started
// sandbox lets one pool of spares serve every workspace. It must come before the
// first command, while the sandbox's files are still as we made them.
func (j *Jail) BindWorkspace(folder string) error {
	mount, err := cloneMount(folder, 0, unix.MountAttr{Attr_set: harmless})
	if err != nil {
		return fmt.Errorf("opening the workspace: %w", err)
	}
	defer mount.Close()
	return j.bindWork(mount, func() error { return nil })
}

// bindWork mounts /work, and then calls more in the sandbox's mount namespace.
func (j *Jail) bindWork(mount *os.File, more func() error) error {
	err := onThrowawayThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := j.withGuest(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWNS) }); err != nil {
			return err
		}
		if err := unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, guestapi.WorkDir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return err
		}
		return more()
	})
	if err != nil {
		return fmt.Errorf("mounting the workspace: %w", err)
	}
	return nil
}
