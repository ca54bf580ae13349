package rootfs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// maxTerminals keeps one sandbox from taking all of the machine's, which by default are 4,096.
const maxTerminals = 256

// devices are all that a sandbox has of the host's.
var devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

var deviceLinks = map[string]string{
	"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	"ptmx": "pts/ptmx",
}

// addDevices mounts /dev. Bubblewrap could, but reads the whole mount table again for each device.
func (s *stager) addDevices() error {
	root := s.IDs.Host(0)
	errs := []error{
		os.Mkdir("dev", 0o755),
		os.Chown("dev", root, root),
		os.Mkdir("dev/pts", 0o755),
		os.Mkdir("dev/shm", 0o755),
	}
	for name, target := range deviceLinks {
		errs = append(errs, os.Symlink(target, "dev/"+name))
	}
	for _, name := range devices {
		errs = append(errs, unix.Mknod("dev/"+name, unix.S_IFREG, 0))
	}
	// Once this is attached, no link is on the way to what is below it.
	errs = append(errs, s.add(image.Tree{At: "/dev", Layers: []image.Layer{{Path: "dev"}}}))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, name := range devices {
		if err := unix.Mount("/dev/"+name, "root/dev/"+name, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	shared := fmt.Sprintf("mode=1777,uid=%[1]d,gid=%[1]d,size=%d", root, guestapi.SharedMemoryBytes(int64(s.MemoryMB)<<20))
	return errors.Join(
		unix.Mount("devpts", "root/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC,
			fmt.Sprint("ptmxmode=0666,mode=0620,max=", maxTerminals)),
		unix.Mount("tmpfs", "root/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, shared))
}
