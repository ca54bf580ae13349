package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// workSuffix marks the folder that an overlay needs beside its upper layer.
const workSuffix = ".work"

// IsTree reports whether an entry of a scratch folder holds files of the sandbox.
func IsTree(name string) bool { return !strings.HasSuffix(name, workSuffix) }

// RemoveWorkFolders leaves only the trees in a scratch folder that nothing has mounted.
// A volatile overlay refuses the work folder of an earlier one.
func RemoveWorkFolders(scratch string) error {
	entries, err := os.ReadDir(scratch)
	for _, entry := range entries {
		if !IsTree(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(scratch, entry.Name())))
		}
	}
	return err
}

// openScratch makes a sandbox's scratch space, unless it has that from an earlier start. The thread is on a stage.
func (m *Mounter) openScratch(folder string, spec runtime.Spec) (*os.File, error) {
	if spec.Volume {
		if err := m.mountVolume(filepath.Join(folder, VolumeFile), spec); err != nil {
			return nil, fmt.Errorf("cannot make a scratch volume: %w", err)
		}
		folder = volumePoint
	}
	scratch := filepath.Join(folder, Scratch)
	err := os.Mkdir(scratch, 0o700)
	if errors.Is(err, fs.ErrExist) {
		err = RemoveWorkFolders(scratch)
	}
	if err != nil {
		return nil, err
	}
	return os.Open(scratch)
}

func (m *Mounter) mountVolume(file string, spec runtime.Spec) error {
	if err := os.Mkdir(volumePoint, 0o700); err != nil {
		return err
	}
	err := m.volumes.Mount(file, int64(spec.DiskMB)<<20, spec.LeaveFree, volumePoint)
	if errors.Is(err, fs.ErrExist) {
		return disk.MountAgain(file, volumePoint)
	}
	return err
}

// OpenVolume opens the scratch space in the volume of a sandbox that has stopped. It is mounted until that is closed.
func (m *Mounter) OpenVolume(folder string) (scratch *os.File, err error) {
	if _, err := os.Stat(filepath.Join(folder, VolumeFile)); err != nil {
		return nil, err
	}
	err = m.onStage(func() (err error) {
		if scratch, err = m.openScratch(folder, runtime.Spec{Volume: true}); err != nil {
			return err
		}
		// The thread's namespace may outlast this call by any time.
		return unix.Unmount(volumePoint, unix.MNT_DETACH)
	})
	return scratch, err
}
