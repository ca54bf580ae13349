package rootfs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
)

const (
	cgroupFolder     = "/sys/fs/cgroup"
	processorsFolder = "/sys/devices/system/cpu"
	// viewFolder is where the stage has a view's files, each below it by its path in the sandbox.
	viewFolder = "kernel"
)

// A KernelView is the sandbox's /sys, and the files of /proc that would otherwise describe the machine.
//
// They are plain files, and so the same under cgroup v1, v2 and none. Of the machine's /sys,
// a sandbox sees only the folder that describes the processors.
type KernelView struct {
	// Files are those that the guest keeps up to date, and Roles says which is which.
	Files []*os.File
	Roles []guestapi.Role

	mounts []detachedMount
	// unified says that the machine has cgroup v2, for limits or not.
	unified bool
}

type detachedMount struct {
	*os.File
	at string
}

// MakeSysPoint gives the root that the calling thread has staged a folder /sys.
// It reports false for a root that has something else there, or that cannot be changed.
func MakeSysPoint() (bool, error) {
	point, err := mountPoint(image.Tree{At: "/sys"}, true)
	if errors.Is(err, ErrDisplaced) || errors.Is(err, unix.EROFS) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%w: /sys: %w", ErrMount, err)
	}
	defer point.Close()
	info, err := point.Stat()
	return err == nil && info.IsDir(), err
}

// NewKernelView writes a view's files on the calling thread's stage. Close the result.
func NewKernelView(size Size, withSys bool) (*KernelView, error) {
	v := &KernelView{unified: hasUnifiedHierarchy()}
	err := errors.Join(os.Mkdir("dev/mqueue", 0o755), v.addProc(size))
	if err == nil && withSys {
		err = v.addSys(size)
	}
	if err != nil {
		v.Close()
		return nil, fmt.Errorf("%w: /proc and /sys: %w", ErrMount, err)
	}
	return v, nil
}

func (v *KernelView) addProc(size Size) error {
	if err := os.MkdirAll(viewFolder+"/proc/sys/kernel/random", 0o755); err != nil {
		return err
	}
	return errors.Join(
		v.share(guestapi.RoleMemoryInfo, "/proc/meminfo"),
		v.show("/proc/meminfo"),
		v.cover(procFiles(size)))
}

func (v *KernelView) addSys(size Size) error {
	errs := []error{
		os.MkdirAll(viewFolder+cgroupFolder, 0o755),
		os.MkdirAll(viewFolder+processorsFolder, 0o755),
		v.share(guestapi.RoleMemoryShown, cgroupFolder+"/memory.current"),
	}
	for name, content := range cgroupFiles(size) {
		errs = append(errs, writeViewFile(cgroupFolder+"/"+name, content))
	}
	for name, target := range cgroupLinks {
		errs = append(errs, os.Symlink(target, viewFolder+cgroupFolder+"/"+name))
	}
	if err := errors.Join(append(errs, v.show("/sys"), v.show(cgroupFolder))...); err != nil {
		return err
	}
	if err := v.clone(processorsFolder, processorsFolder); err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return v.cover(processorFiles(size))
}

// share makes a file for the guest to write.
func (v *KernelView) share(role guestapi.Role, name string) error {
	file, err := os.OpenFile(viewFolder+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	v.Files = append(v.Files, file)
	v.Roles = append(v.Roles, role)
	return nil
}

// cover shows files, by their paths, in the place of the kernel's.
func (v *KernelView) cover(files map[string]string) error {
	var errs []error
	for name, content := range files {
		errs = append(errs, writeViewFile(name, content), v.show(name))
	}
	return errors.Join(errs...)
}

func writeViewFile(name, content string) error {
	return os.WriteFile(viewFolder+name, []byte(content), 0o444)
}

func (v *KernelView) show(name string) error { return v.clone(viewFolder+name, name) }

func (v *KernelView) clone(source, at string) error {
	const attributes = harmless | unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOEXEC
	mount, err := cloneMount(source, unix.AT_RECURSIVE, unix.MountAttr{Attr_set: attributes})
	if err == nil {
		v.mounts = append(v.mounts, detachedMount{mount, at})
	}
	return err
}

// Attach mounts the view, and /dev/mqueue. The calling thread is in the mount, cgroup and IPC namespaces of a sandbox
// that has run no command, and must end afterwards.
func (v *KernelView) Attach() error {
	for _, mount := range v.mounts {
		if mount.at == cgroupFolder && v.unified {
			// Programs look for their limits where the mount table has a cgroup. The next mount covers this one whole.
			if err := mountIfAble("cgroup2", cgroupFolder, unix.MS_RDONLY); err != nil {
				return err
			}
		}
		err := unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, mount.at, unix.MOVE_MOUNT_F_EMPTY_PATH)
		// A kernel may lack a file of /proc, which then needs no cover.
		if err != nil && (mount.at == cgroupFolder || !errors.Is(err, unix.ENOENT)) {
			return fmt.Errorf("%w: %s: %w", ErrMount, mount.at, err)
		}
	}
	return mountIfAble("mqueue", "/dev/mqueue", 0)
}

// mountIfAble mounts a file system that a sandbox can do without, unless the kernel lacks it or a policy refuses it.
func mountIfAble(kind, at string, flags uintptr) error {
	err := unix.Mount(kind, at, kind, flags|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	if err == nil || errors.Is(err, unix.ENODEV) || errors.Is(err, os.ErrPermission) {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", ErrMount, at, err)
}

// Close leaves what has been attached in place. A nil view has nothing to close.
func (v *KernelView) Close() {
	if v == nil {
		return
	}
	guestapi.CloseAll(v.Files)
	for _, mount := range v.mounts {
		mount.Close()
	}
}
