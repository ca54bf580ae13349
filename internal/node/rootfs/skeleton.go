package rootfs

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// omit leaves the hidden paths out of a read-only folder, and puts the replaced files in.
//
// A mount on a file goes when the host renames another file over it. So each folder that directly holds such a path
// is covered by a skeleton: a copy of its names, on which its other entries are mounted. The names in that folder
// then stay as they are now, while all that is below its subfolders stays live. An overlay would be stale throughout.
func (h *hider) omit(place string, substitutes map[string]substitute) error {
	byFolder := map[string]map[string]substitute{}
	for name, with := range substitutes {
		folder := path.Join(place, path.Dir(name))
		if byFolder[folder] == nil {
			byFolder[folder] = map[string]substitute{}
		}
		byFolder[folder][path.Base(name)] = with
	}
	// Outer folders come first, and each is opened by its whole path, which leads through their skeletons.
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		if err := h.coverFolder(folder, byFolder[folder]); err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
	}
	return nil
}

func (h *hider) coverFolder(name string, substitutes map[string]substitute) error {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	entries, err := folder.Readdirnames(0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	s := skeleton{hider: h, name: h.newName(), original: folder}
	if err := h.makeEmpty(s.name, stat); err != nil {
		return err
	}
	if s.mount, err = h.attach(s.name, folder); err != nil {
		return err
	}
	defer s.mount.Close()
	for _, entry := range entries {
		if err := s.add(entry, substitutes); err != nil {
			return fmt.Errorf("%s: %w", entry, err)
		}
	}
	return copyAccess(int(h.store.Fd()), s.name, stat)
}

// A skeleton is a folder of the store, and its read-only mount on the original.
type skeleton struct {
	hider           *hider
	name            string
	original, mount *os.File
}

// add gives the skeleton an entry of the original, unless that is hidden or has gone.
func (s skeleton) add(entry string, substitutes map[string]substitute) error {
	with, isSubstituted := substitutes[entry]
	if with.hidden {
		return nil
	}
	source, stat, err := lookUp(s.original, entry)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	name := s.name + "/" + entry
	store := int(s.hider.store.Fd())
	switch {
	case isSubstituted:
		return s.hider.make(name, stat, with)
	case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		target, err := readLink(source)
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, store, name)
	}
	if err := s.hider.makeEmpty(name, stat); err != nil {
		return err
	}
	target, err := openExactly(int(s.mount.Fd()), entry)
	if err != nil {
		return err
	}
	defer target.Close()
	err = bindOpen(source, target, unix.MOUNT_ATTR_RDONLY)
	if errors.Is(err, unix.ENOENT) { // the host has deleted it just now
		if isFolder(stat) {
			return unix.Unlinkat(store, name, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(store, name, 0)
	}
	return err
}
