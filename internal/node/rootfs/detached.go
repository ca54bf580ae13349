package rootfs

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// Files are mounts that the server works on, with no sandbox. They are in no namespace, and go when they are closed.
type Files struct{ mount *os.File }

// filesName is where [Files] have their root. It lies one down, so that its path does not end in a link of /proc.
const filesName = "files"

// Path returns the files' root. Their links are not to be trusted.
func (f *Files) Path() string { return PathOf(f.mount) + "/" + filesName }

// Close unmounts the files.
func (f *Files) Close() error { return f.mount.Close() }

// Mount mounts the files of a spec's image. What is written to them goes to the scratch space in a folder.
func (m *Mounter) Mount(folder string, spec runtime.Spec) (*Files, error) {
	spec.Volume = false
	return m.detach(func() error {
		scratch, err := m.openScratch(folder, spec)
		if err != nil {
			return err
		}
		defer scratch.Close()
		return (&stager{Spec: spec, mounter: m, scratch: scratch}).addTrees()
	})
}

// MountFolder is [Mounter.Mount] for one plain folder, which cannot be written to.
func (m *Mounter) MountFolder(folder string) (*Files, error) {
	return m.detach(func() error {
		mount, err := cloneMount(folder, 0, unix.MountAttr{Attr_set: harmless | unix.MOUNT_ATTR_RDONLY})
		if err != nil {
			return err
		}
		defer mount.Close()
		return attachAt(mount, "root")
	})
}

// detach returns what assemble mounts at "root".
func (m *Mounter) detach(assemble func() error) (files *Files, err error) {
	err = m.onStage(func() error {
		const holder = "detached"
		root := path.Join(holder, filesName)
		if err := errors.Join(assemble(), os.MkdirAll(root, 0o755)); err != nil {
			return err
		}
		if err := unix.Mount("root", root, "", unix.MS_MOVE, ""); err != nil {
			return err
		}
		mount, err := cloneMount(holder, unix.AT_RECURSIVE, unix.MountAttr{})
		files = &Files{mount}
		return err
	})
	return files, err
}

// onStage calls f on a throwaway thread, whose working folder is an empty stage.
func (m *Mounter) onStage(f func() error) error {
	return thread.Throwaway(func() error {
		namespace, err := NewNamespace()
		if err != nil {
			return err
		}
		defer namespace.Close()
		if err := m.enterStage(namespace); err != nil {
			return err
		}
		return f()
	})
}

// The roots that [Mounter.Confine] shows.
const (
	SourceRoot = "/source/" + filesName
	TargetRoot = "/target/" + filesName
)

// Confine calls f on a thread that sees nothing but two sets of files, so that no link in them can lead it to
// the host's. Any goroutine that f starts is not confined. Afterwards, the files are good only for closing.
func (m *Mounter) Confine(source, target *Files, f func() error) error {
	return m.onStage(func() error {
		for root, files := range map[string]*Files{SourceRoot: source, TargetRoot: target} {
			at := "root" + path.Dir(root)
			if err := os.Mkdir(at, 0o755); err != nil {
				return err
			}
			if err := attachAt(files.mount, at); err != nil {
				return err
			}
		}
		if err := errors.Join(unix.Chroot("root"), unix.Chdir("/")); err != nil {
			return err
		}
		return f()
	})
}

func attachAt(mount *os.File, name string) error {
	return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
