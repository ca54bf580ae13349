package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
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

// substitutesOf returns them by their clean, relative paths.
func substitutesOf(covers runtime.Covers) (map[string]substitute, error) {
	substitutes := map[string]substitute{}
	for name, content := range covers.Replaced {
		substitutes[path.Clean(name)] = substitute{content: content}
	}
	for _, name := range covers.Hidden {
		substitutes[path.Clean(name)] = substitute{hidden: true}
	}
	for name := range substitutes {
		if name == "." || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("cannot hide %q, which is not within the folder", name)
		}
	}
	return substitutes, nil
}

func unhidable(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnhidable, err)
	}
	return nil
}

// A hider makes substitutes in a tmpfs, and never in the folder.
type hider struct {
	// store is the tmpfs. Before Linux 6.15 only what is attached can be bound.
	store *os.File
	names int
}

// newHider attaches the store at a place.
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

// make makes a substitute for a file or a folder, and gives it the time of a cover.
func (h *hider) make(name string, model unix.Stat_t, with substitute) (err error) {
	if with.hidden {
		err = h.makeEmpty(name, model)
	} else {
		err = h.makeFile(name, model, with.content)
	}
	if err != nil {
		return err
	}
	marked := unix.NsecToTimespec(runtime.CoverTime.UnixNano())
	return unix.UtimesNanoAt(int(h.store.Fd()), name, []unix.Timespec{marked, marked}, 0)
}

func (h *hider) clone(name string) (*os.File, error) {
	return cloneMountAt(int(h.store.Fd()), name, 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// attach mounts something of the store read-only, and returns the mount.
func (h *hider) attach(name string, target *os.File) (*os.File, error) {
	mount, err := h.clone(name)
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
	return errors.Join(err, file.Close(), copyAccess(int(h.store.Fd()), name, model))
}
