package jail

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// BindWorkspace mounts a folder of the host on /work. Doing so in a started
// sandbox lets one pool of spares serve every workspace. It must come before the
// first command, while the sandbox's files are still as we made them.
func (j *Jail) BindWorkspace(folder string) error {
	mount, err := cloneMount(folder, 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV})
	if err != nil {
		return fmt.Errorf("opening the workspace: %w", err)
	}
	defer mount.Close()
	err = onThrowawayThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := j.withGuest(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWNS) }); err != nil {
			return err
		}
		return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, wire.WorkDir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
	if err != nil {
		return fmt.Errorf("mounting the workspace: %w", err)
	}
	return nil
}
