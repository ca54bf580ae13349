package rootfs

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A substitute is what a sandbox sees in the place of a path of a foreign folder.
type substitute struct {
	hidden bool
	// content is that of a file that is not hidden.
	content []byte
}

// substitutesOf returns those of a folder by their clean, relative paths.
func substitutesOf(f runtime.Folder) (map[string]substitute, error) {
	substitutes := map[string]substitute{}
	if !f.Foreign {
		return substitutes, nil
	}
	for name, content := range f.Replaced {
		substitutes[path.Clean(name)] = substitute{content: content}
	}
	for _, name := range f.Hidden {
		substitutes[path.Clean(name)] = substitute{hidden: true}
	}
	for name := range substitutes {
		if name == "." || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("cannot hide %q, which is not within the folder", name)
		}
	}
	return substitutes, nil
}

// A hider mounts substitutes in an attached folder. It makes them in a tmpfs, and never in the folder.
type hider struct {
	// store is the tmpfs. Before Linux 6.15 only what is attached can be bound, so it lies beneath the folder.
	store *os.File
	names int
}

// newHider attaches the store at a place, where the folder must be attached next.
func newHider(place *os.File) (*hider, error) {
	system, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(system)
	if err := unix.FsconfigCreate(system); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(system, unix.FSMOUNT_CLOEXEC, harmless)
	if err != nil {
		return nil, err
	}
	store := os.NewFile(uintptr(fd), "store")
	if err := attachMount(store, place); err != nil {
		store.Close()
		return nil, err
	}
	return &hider{store: store}, nil
}

func (h *hider) close() { h.store.Close() }

func (h *hider) newName() string {
	h.names++
	return strconv.Itoa(h.names)
}

// cover mounts each substitute on its path in a writable folder.
func (h *hider) cover(place string, substitutes map[string]substitute) error {
	// The guard of .git may have mounted the whole folder again.
	top, err := openPlace(place)
	if err != nil {
		return err
	}
	defer top.Close()
	// A folder comes before what is in it, which is then absent.
	for _, name := range slices.Sorted(maps.Keys(substitutes)) {
		target, stat, err := lookUp(top, name)
		if isAbsent(err) {
			continue
		} else if err != nil {
			return err
		}
		err = h.coverOne(target, stat, substitutes[name])
		target.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (h *hider) coverOne(target *os.File, stat unix.Stat_t, with substitute) (err error) {
	name := h.newName()
	if with.hidden {
		err = h.makeEmpty(name, stat)
	} else {
		err = h.makeFile(name, stat, with.content)
	}
	if err != nil {
		return err
	}
	mount, err := h.attach(name, target)
	if err != nil {
		return err
	}
	return mount.Close()
}

// attach mounts something of the store read-only, and returns the mount.
func (h *hider) attach(name string, target *os.File) (*os.File, error) {
	mount, err := cloneMountAt(int(h.store.Fd()), name, 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return nil, err
	}
	if err := attachMount(mount, target); err != nil {
		mount.Close()
		return nil, err
	}
	return mount, nil
}

// makeEmpty makes a file or a folder that nobody may read.
func (h *hider) makeEmpty(name string, model unix.Stat_t) error {
	if isFolder(model) {
		return unix.Mkdirat(int(h.store.Fd()), name, 0)
	}
	return unix.Mknodat(int(h.store.Fd()), name, unix.S_IFREG, 0)
}

func (h *hider) makeFile(name string, model unix.Stat_t, content []byte) error {
	if isFolder(model) {
		return errors.New("a folder has taken the place of the file to replace")
	}
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Openat(int(h.store.Fd()), name, flags, model.Mode&0o777)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
