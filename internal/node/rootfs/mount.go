package rootfs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A stager assembles a sandbox's root in the calling thread's own mount
// namespace. Its working folder is a tmpfs, where "root" becomes that root.
type stager struct {
	runtime.Spec
	mounter *Mounter
	scratch *os.File
	names   int
	// trees are those of the image that this sandbox has.
	trees []image.Tree
	// places has the mount points to make in each tree, by its At.
	places map[string][]string
}

// addTrees mounts those of the image.
func (s *stager) addTrees() error {
	s.trees = slices.DeleteFunc(slices.Clone(s.Image.Trees), s.goesWithout)
	if err := s.planPlaces(); err != nil {
		return err
	}
	for _, tree := range s.trees {
		if err := s.add(tree); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrMount, tree.At, err)
		}
	}
	return nil
}

// goesWithout reports whether a tree is not mounted in this sandbox.
func (s *stager) goesWithout(tree image.Tree) bool {
	if s.isWorkLink(tree.At) {
		return true
	}
	var stat unix.Stat_t
	return tree.Optional && unix.Fstatat(int(s.scratch.Fd()), tree.Scratch, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil
}

func (s *stager) add(tree image.Tree) error {
	if tree.Scratch == "" {
		source, err := s.readOnlySource(tree)
		if err != nil {
			return err
		}
		err = bind(tree, unix.AT_FDCWD, source, unix.MOUNT_ATTR_RDONLY)
		if errors.Is(err, errNoSource) {
			return nil // a toolchain that was uninstalled must not stop every sandbox
		}
		return err
	}
	if len(s.places[tree.At]) > 0 {
		tree.Mode |= enterable
	}
	if err := s.makeUpper(tree); err != nil {
		return err
	}
	if err := s.sow(tree); err != nil {
		return err
	}
	if len(tree.Layers) > 0 {
		return s.overlay(tree)
	}
	// A machine that has no overlays has no snapshots either, in which the places would show.
	if s.needsPlaces(tree) && s.overlay(tree) == nil {
		return nil
	}
	return s.bindUpper(tree)
}

func (s *stager) upper(tree image.Tree) string { return PathOf(s.scratch) + "/" + tree.Scratch }

// bindUpper mounts a tree that is a plain folder, and makes its places right in it.
func (s *stager) bindUpper(tree image.Tree) error {
	if s.hasWorkLink(tree) {
		if err := s.makeSeed(tree, image.Seed{At: guestapi.WorkDir, Link: s.Places.Work}); err != nil {
			return err
		}
	}
	// It is its own model, since it may have what an earlier start has left there, links too.
	if err := s.makePlaces(tree, s.upper(tree), s.upper(tree)); err != nil {
		return err
	}
	return bind(tree, int(s.scratch.Fd()), tree.Scratch, 0)
}

var errNoSource = errors.New("there is nothing to mount")

// bind mounts a path within an open folder at a tree's place.
func bind(tree image.Tree, folder int, path string, attributes uint64) error {
	mount, err := cloneMountAt(folder, path, unix.AT_RECURSIVE, unix.MountAttr{Attr_set: harmless | attributes})
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("%w at %s", errNoSource, path)
	} else if err != nil {
		return err
	}
	defer mount.Close()
	info, err := mount.Stat()
	if err != nil {
		return err
	}
	target, err := mountPoint(tree, info.IsDir())
	if errors.Is(err, unix.ENOENT) && tree.Cover {
		return nil
	} else if err != nil {
		return err
	}
	defer target.Close()
	return attachMount(mount, target)
}

// bindOpen mounts one open place, with all that is mounted below it, on another.
func bindOpen(source, target *os.File, attributes uint64) error {
	mount, err := cloneMountAt(int(source.Fd()), "", unix.AT_RECURSIVE, unix.MountAttr{Attr_set: attributes})
	if err != nil {
		return err
	}
	defer mount.Close()
	return attachMount(mount, target)
}

func attachMount(mount, target *os.File) error {
	const flags = unix.MOVE_MOUNT_F_EMPTY_PATH | unix.MOVE_MOUNT_T_EMPTY_PATH
	return unix.MoveMount(int(mount.Fd()), "", int(target.Fd()), "", flags)
}

// makeUpper makes the folder that takes what the sandbox writes to a tree.
func (s *stager) makeUpper(tree image.Tree) error {
	scratch := int(s.scratch.Fd())
	if err := unix.Mkdirat(scratch, tree.Scratch, 0o700); errors.Is(err, unix.EEXIST) {
		return nil // from an earlier start
	} else if err != nil {
		return err
	}
	owner := s.IDs.Host(tree.Owner)
	if err := unix.Fchownat(scratch, tree.Scratch, owner, owner, 0); err != nil {
		return err
	}
	return os.Chmod(s.upper(tree), tree.Mode)
}

// overlay mounts a tree's layers, under its upper one, at its place.
func (s *stager) overlay(tree image.Tree) error {
	lowers, err := s.lowers(tree)
	if err != nil {
		return err
	}
	if s.needsPlaces(tree) {
		top, err := s.placesLayer(tree, lowers)
		if err != nil {
			return err
		}
		lowers = slices.Insert(lowers, 0, top)
	}
	if err := unix.Mkdirat(int(s.scratch.Fd()), tree.Scratch+workSuffix, 0o700); err != nil {
		return err
	}
	target, err := mountPoint(tree, true)
	if err != nil {
		return err
	}
	defer target.Close()
	upper := s.upper(tree)
	// Without volatile, unmounting syncs the whole disk. With metacopy, a snapshot would lack content.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s,index=off,metacopy=off,volatile",
		strings.Join(lowers, ":"), upper, upper+workSuffix, s.renaming())
	if s.Volume || s.needsPlaces(tree) {
		options += ",xino=on" // or files would seem to be on another device than their folders
	}
	if err := unix.Mount("overlay", PathOf(target), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("overlay: %w", err)
	}
	return nil
}

// renaming returns an overlay's option. Without redirect_dir a lower folder cannot be renamed,
// but only root may have that, and the format of images has no word for it.
func (s *stager) renaming() string {
	if s.Rootless {
		return "userxattr"
	} else if s.Image.Building {
		return "redirect_dir=follow"
	}
	return "redirect_dir=on"
}

// PathOf returns a path to an open file that needs no escaping in mount options, and that no link can divert.
func PathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

func (s *stager) lowers(tree image.Tree) (names []string, err error) {
	names = make([]string, len(tree.Layers))
	for i, layer := range tree.Layers {
		if names[i], err = s.lower(layer); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// lower returns a short name for a layer, under which its root's files belong to the sandbox's.
func (s *stager) lower(layer image.Layer) (string, error) {
	if layer.Owned {
		name := s.newName()
		return name, os.Symlink(layer.Path, name)
	}
	mapping := s.Image.Inside(s.IDs).Mapping()
	for i := range mapping {
		mapping[i].ContainerID += layer.RootID
	}
	idMap, err := s.mounter.idMap(mapping, mapping)
	if err != nil {
		return "", err
	}
	defer idMap.Close()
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
