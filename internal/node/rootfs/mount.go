package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A stager assembles a sandbox's root in the calling thread's own mount
// namespace. Its working folder is a tmpfs, where "root" becomes that root.
type stager struct {
	runtime.Spec
	mounter *Mounter
	scratch string // by way of a descriptor, so that no path needs escaping in mount options
	names   int
}

func (s *stager) add(tree image.Tree) error {
	attributes := uint64(unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV)
	var source string
	var err error
	if tree.Scratch == "" {
		source = tree.Layers[0].Path
		attributes |= unix.MOUNT_ATTR_RDONLY
	} else if source, err = s.writable(tree); err != nil {
		return err
	}
	mount, err := cloneMount(source, unix.AT_RECURSIVE, unix.MountAttr{Attr_set: attributes})
	if errors.Is(err, unix.ENOENT) && tree.Scratch == "" && tree.At != "/" {
		return nil // a toolchain that was uninstalled must not stop every sandbox
	} else if err != nil {
		return err
	}
	defer mount.Close()
	target, err := mountPoint(tree, mount)
	if errors.Is(err, unix.ENOENT) && tree.Cover {
		return nil
	} else if err != nil {
		return err
	}
	defer target.Close()
	return attachMount(mount, target)
}

func attachMount(mount, target *os.File) error {
	const flags = unix.MOVE_MOUNT_F_EMPTY_PATH | unix.MOVE_MOUNT_T_EMPTY_PATH
	return unix.MoveMount(int(mount.Fd()), "", int(target.Fd()), "", flags)
}

// writable makes the tree's upper layer and returns where the whole tree is.
// With no layer below it, that is the upper layer itself.
func (s *stager) writable(tree image.Tree) (string, error) {
	upper := filepath.Join(s.scratch, tree.Scratch)
	owner := s.IDs.Host(tree.Owner)
	err := errors.Join(os.Mkdir(upper, 0o700), os.Chown(upper, owner, owner), os.Chmod(upper, tree.Mode))
	if err != nil || len(tree.Layers) == 0 {
		return upper, err
	}
	var lowers []string
	for _, layer := range tree.Layers {
		lower, err := s.lower(layer)
		if err != nil {
			return "", err
		}
		lowers = append(lowers, lower)
	}
	work := upper + workSuffix
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	// Without redirect_dir a lower folder cannot be renamed, but only root may have that.
	renaming := "redirect_dir=on"
	if s.Rootless {
		renaming = "userxattr"
	}
	// Without volatile, unmounting syncs the whole disk. With metacopy, a snapshot would lack content.
	return s.overlay(fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s,index=off,metacopy=off,volatile",
		strings.Join(lowers, ":"), upper, work, renaming))
}

// lower returns a short name for a layer, under which its root's files belong to the sandbox's.
func (s *stager) lower(layer image.Layer) (string, error) {
	if layer.Owned {
		name := s.newName()
		return name, os.Symlink(layer.Path, name)
	}
	idMap, err := s.mounter.idMap(s.IDs.Mapping(), s.IDs.Mapping())
	if err != nil {
		return "", err
	}
	mount, err := cloneMount(layer.Path, 0, unix.MountAttr{
		Attr_set:  unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY,
		Userns_fd: uint64(idMap.Fd()),
	})
	if err != nil {
		return "", fmt.Errorf("id-mapping %s: %w", layer.Path, err)
	}
	defer mount.Close()
	name, err := s.newFolder()
	if err == nil {
		err = unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil || !layer.Shared {
		return name, err
	}
	return s.publicView(name)
}

// publicView returns a view of a layer in which only world-readable files can be
// read, even by their new owner. An overlay reads its layers with the rights of
// whoever mounted it, so this one is mounted by nobody.
func (s *stager) publicView(layer string) (string, error) {
	name, err := s.newFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Setfsuid(0) }()
	_ = unix.Setfsuid(ids.Nobody) // which also drops the capabilities that override permissions
	if now, _ := unix.SetfsuidRetUid(-1); now != ids.Nobody {
		return "", errors.New("cannot change the file system id")
	}
	return name, unix.Mount("overlay", name, "overlay", unix.MS_RDONLY, "lowerdir="+layer+":empty")
}

func (s *stager) overlay(options string) (string, error) {
	name, err := s.newFolder()
	if err != nil {
		return "", err
	}
	if err := unix.Mount("overlay", name, "overlay", 0, options); err != nil {
		return "", fmt.Errorf("overlay: %w", err)
	}
	return name, nil
}

func (s *stager) newFolder() (string, error) {
	name := s.newName()
	return name, os.Mkdir(name, 0o755)
}

func (s *stager) newName() string {
	s.names++
	return strconv.Itoa(s.names)
}

// cloneMount returns a detached bind mount of path.
func cloneMount(path string, recursive uint, attributes unix.MountAttr) (*os.File, error) {
	return cloneMountAt(unix.AT_FDCWD, path, recursive, attributes)
}

// cloneMountAt does so for a path within an open folder or, with no path, for whatever is open.
func cloneMountAt(open int, path string, recursive uint, attributes unix.MountAttr) (*os.File, error) {
	fd, err := unix.OpenTree(open, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|recursive)
	if err != nil {
		return nil, err
	}
	// Private, so that what the host mounts below it later does not show up writable.
	attributes.Propagation = unix.MS_PRIVATE
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|recursive, &attributes); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
