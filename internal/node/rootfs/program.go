package rootfs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A Program is a detached mount of a program of the host's. Close it afterwards.
type Program struct{ *os.File }

// OpenProgram must come before [Mounter.Stage], which covers a part of the host.
func OpenProgram(path string) (Program, error) {
	mount, err := cloneMount(path, 0, unix.MountAttr{Attr_set: harmless | unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return Program{}, fmt.Errorf("%w: %s: %w", ErrMount, path, err)
	}
	return Program{mount}, nil
}

// Stage shows the program on the calling thread's stage, where an unprivileged id can reach it, and returns its path.
func (p Program) Stage() (string, error) {
	const staged = stagePoint + "/program"
	if err := unix.Mknod(staged, unix.S_IFREG, 0); err != nil {
		return "", err
	}
	return staged, unix.MoveMount(int(p.Fd()), "", unix.AT_FDCWD, staged, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
