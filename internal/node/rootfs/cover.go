package rootfs

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// Cover mounts a substitute on each path that still shows in the folder at a place. The calling thread is in the
// sandbox's mount namespace, and must end afterwards.
//
// The kernel drops such a mount when the host deletes the file beneath, or renames another over it.
func Cover(at string, covers runtime.Covers) error {
	substitutes, err := substitutesOf(covers)
	if err != nil {
		return err
	}
	top, err := openPlace(at)
	if err != nil {
		return unhidable(err)
	}
	defer top.Close()
	var owner unix.Stat_t
	if err := unix.Fstat(int(top.Fd()), &owner); err != nil {
		return err
	}
	if err := actAs(int(owner.Uid)); err != nil {
		return err
	}
	// A folder comes before what is in it, which is then absent.
	for _, name := range slices.Sorted(maps.Keys(substitutes)) {
		if err := coverOne(top, name, substitutes[name]); err != nil && !isAbsent(err) {
			return unhidable(fmt.Errorf("%s: %w", name, err))
		}
	}
	return nil
}

func coverOne(top *os.File, name string, with substitute) error {
	target, stat, err := lookUp(top, name)
	if err != nil {
		return err
	}
	defer target.Close()
	if isCover(target, stat) {
		return nil
	}
	mount, err := newCover(stat, with)
	if err != nil {
		return err
	}
	defer mount.Close()
	return attachMount(mount, target)
}

func isCover(file *os.File, stat unix.Stat_t) bool {
	var system unix.Statfs_t
	return stat.Mtim.Nano() == runtime.CoverTime.UnixNano() && unix.Fstatfs(int(file.Fd()), &system) == nil &&
		system.Type == unix.TMPFS_MAGIC && system.Flags&unix.ST_RDONLY != 0
}

// newCover returns a detached mount of a substitute. It is made in a namespace of its own, since a sandbox that runs
// has no place to spare for the store.
func newCover(model unix.Stat_t, with substitute) (mount *os.File, err error) {
	err = thread.Throwaway(func() error {
		namespace, err := NewNamespace()
		if err != nil {
			return err
		}
		defer namespace.Close()
		place, err := openPlace("/")
		if err != nil {
			return err
		}
		defer place.Close()
		h, err := newHider(place)
		if err != nil {
			return err
		}
		defer h.close()
		name := h.newName()
		if err = h.make(name, model, with); err == nil {
			mount, err = h.clone(name)
		}
		return err
	})
	return mount, err
}
