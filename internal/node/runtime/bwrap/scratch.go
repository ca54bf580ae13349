package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/procfs"
)

// worthAbandoning is how full a volume must be before dropping its writes is worth a line in the kernel's log.
const worthAbandoning = 32 << 20

var errNoVolume = errors.New("the sandbox's volume is out of reach")

// OpenScratch is [runtime.Instance.OpenScratch].
func (j *Jail) OpenScratch() (*os.File, error) {
	if !j.hasVolume {
		return os.Open(filepath.Join(j.folder, rootfs.Scratch))
	}
	guest := j.guest.Load()
	if guest == nil {
		return j.runtime.mounter.OpenVolume(j.folder)
	}
	// A volume is mounted only in the namespace of the guest's parent, bubblewrap.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", guest.pid))
	parent, _ := procfs.Counter(bytes.ReplaceAll(status, []byte("\t"), []byte(" ")), "PPid:")
	path := fmt.Sprintf("/proc/%d/root%s", parent, rootfs.VolumeScratch)
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err == nil && !j.isOwnVolume(folder) {
		folder.Close()
		return nil, errNoVolume
	}
	return folder, err
}

// isOwnVolume asks the kernel which file is behind a folder's device, so that no other file system is ever abandoned.
func (j *Jail) isOwnVolume(folder *os.File) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(folder.Fd()), &stat) != nil {
		return false
	}
	return disk.IsBehind(filepath.Join(j.folder, rootfs.VolumeFile), stat.Dev)
}

// onVolume calls f with the scratch folder on the sandbox's volume, unless there is none to be reached.
func (j *Jail) onVolume(f func(*os.File, disk.Space)) {
	if !j.hasVolume || j.guest.Load() == nil {
		return
	}
	folder, err := j.OpenScratch()
	if err != nil {
		return
	}
	defer folder.Close()
	if space, err := disk.SpaceAt(rootfs.PathOf(folder)); err == nil {
		f(folder, space)
	}
}

// abandonVolume drops the writes that the volume has yet to make, which only saves time.
func (j *Jail) abandonVolume() {
	j.onVolume(func(folder *os.File, space disk.Space) {
		if space.Used >= worthAbandoning {
			_ = disk.Abandon(folder)
		}
	})
}
