package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// inMemory and inAFile return scripts that mount a disk of so many MiB on $0.
func inMemory(mb int) string { return fmt.Sprintf(`mount -t tmpfs -o size=%dm small "$0"`, mb) }

func inAFile(mb int) string {
	return fmt.Sprintf(`truncate -s %dM "$0.ext4"; mkfs.ext4 -qm0 "$0.ext4"; mount -o loop "$0.ext4" "$0"; rm "$0.ext4"`, mb)
}

// A smallDisk is a file system that a test has made, and can fill.
type smallDisk struct {
	folder  string
	ballast *os.File
}

func newSmallDisk(t *testing.T, mount string) smallDisk {
	t.Helper()
	testenv.Need(t, world.entered, "root and iproute2, for mounts of its own")
	folder := asRoot.folder(t)
	equal(t, "mounting a disk", finish(t, exec.Command("sh", "-ec", mount, folder)), outcome{})
	t.Cleanup(func() { check(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	check(t, os.Chmod(folder, 0o755))
	ballast := must(os.Create(filepath.Join(folder, "ballast")))(t)
	t.Cleanup(func() { ballast.Close() })
	return smallDisk{folder, ballast}
}

// newServer returns a server that has not started, and whose state folder is on the disk.
func (d smallDisk) newServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	s := newServer(t, m, flags...)
	home := filepath.Dir(string(s.state))
	onDisk := filepath.Join(d.folder, "home")
	var owner unix.Stat_t
	check(t, unix.Stat(home, &owner))
	check(t, os.Mkdir(onDisk, 0o700))
	check(t, os.Chown(onDisk, int(owner.Uid), int(owner.Gid)))
	// The server's log lies beside the state folder, and stays off the disk.
	check(t, os.Mkdir(string(s.state), 0o700))
	check(t, unix.Mount(onDisk, string(s.state), "", unix.MS_BIND, ""))
	t.Cleanup(func() {
		s.destroy()
		check(t, unix.Unmount(string(s.state), unix.MNT_DETACH))
	})
	return s
}

// onSmallDisk starts root's server on a disk of its own.
func onSmallDisk(t *testing.T, mount string, flags ...string) (*server, smallDisk) {
	t.Helper()
	disk := newSmallDisk(t, mount)
	s := disk.newServer(t, asRoot, flags...)
	s.start(t)
	return s, disk
}

func (d smallDisk) free(t *testing.T) int64 {
	t.Helper()
	var space unix.Statfs_t
	check(t, unix.Statfs(d.folder, &space))
	return int64(space.Bavail) * space.Bsize
}

// leave takes all of the disk but so many bytes, as another program of the machine might.
func (d smallDisk) leave(t *testing.T, free int64) {
	t.Helper()
	// A file system can keep a few blocks back, and others may be writing too.
	for step := int64(1 << 30); step >= 4096; {
		taken := must(d.ballast.Stat())(t).Size()
		if d.free(t)-step < free || unix.Fallocate(int(d.ballast.Fd()), 0, taken, step) != nil {
			step /= 2
		}
	}
}

func (d smallDisk) empty(t *testing.T) {
	t.Helper()
	check(t, d.ballast.Truncate(0))
}
