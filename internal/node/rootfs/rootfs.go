// Package rootfs mounts the files that a sandbox sees: its image's trees, /dev, and its folders.
//
// Nothing is mounted in the host's namespace. So the host's mount table never grows, which would slow every
// launch, and nothing needs unmounting: the mounts go with the last process that sees them.
package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// Places in the mount namespace that [Mounter.Stage] makes.
const (
	// stagePoint is where the stage ends up. The runtime has an unprivileged id that cannot enter the state folder.
	stagePoint = "/tmp"
	// Root has the sandbox's files.
	Root = stagePoint + "/root"
	// VolumeScratch is the scratch folder of a sandbox that has a volume. It is not the volume's top folder,
	// whose children ext4 would spread over block groups that each take time and memory to set up.
	VolumeScratch = stagePoint + "/" + volumePoint + "/" + Scratch
	volumePoint   = "volume"
)

// Names in a sandbox's folder. It has one of the two.
const (
	Scratch    = "scratch"
	VolumeFile = "scratch.ext4"
)

var (
	// ErrMount means that a sandbox's files could not be mounted.
	ErrMount = errors.New("cannot mount the sandbox's files")
	// ErrNoExec means that nothing in a sandbox's /work could be run.
	ErrNoExec = errors.New("programs in the state folder cannot be run")
)

// A Mounter mounts the files of one state folder's sandboxes. It is safe for concurrent use.
type Mounter struct {
	stage   string // an empty folder, which each launch mounts over in its own namespace
	volumes disk.Formatter

	mu     sync.Mutex
	idMaps map[string]*os.File
}

// NewMounter returns the mounter of a state folder.
func NewMounter(state string) (*Mounter, error) {
	m := &Mounter{stage: filepath.Join(state, "stage"), idMaps: map[string]*os.File{}}
	if err := os.MkdirAll(m.stage, 0o700); err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	if unix.Statfs(m.stage, &system) == nil && system.Flags&unix.ST_NOEXEC != 0 {
		return nil, ErrNoExec
	}
	return m, nil
}

// NewNamespace moves the calling thread, which must end afterwards, to a new mount namespace, and returns that.
func NewNamespace() (*os.File, error) {
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		// As a slave, the namespace sends nothing to the host and pins nothing that the host unmounts.
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: making a mount namespace: %w", ErrMount, err)
	}
	return os.Open("/proc/thread-self/ns/mnt")
}

// Stage moves the calling thread, which must end afterwards, to a namespace from [NewNamespace], and mounts
// a sandbox's files at [Root] there. What the sandbox writes goes to its folder.
func (m *Mounter) Stage(namespace *os.File, folder string, spec runtime.Spec) error {
	if err := m.enterStage(namespace); err != nil {
		return fmt.Errorf("%w: entering the mount namespace: %w", ErrMount, err)
	}
	scratch, err := m.openScratch(folder, spec)
	if err != nil {
		return err
	}
	defer scratch.Close()
	s := &stager{Spec: spec, mounter: m, scratch: scratch}
	if err := s.addTrees(); err != nil {
		return err
	}
	if err := s.pinWorkLink(); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrMount, guestapi.WorkDir, err)
	}
	if err := s.addDevices(); err != nil {
		return fmt.Errorf("%w: /dev: %w", ErrMount, err)
	}
	if err := s.addTrustFolder(); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrMount, guestapi.TrustFolder, err)
	}
	return unix.Mount(".", stagePoint, "", unix.MS_MOVE, "")
}

func (m *Mounter) enterStage(namespace *os.File) error {
	// A thread that shares its working folder cannot change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("stage", m.stage, "tmpfs", 0, "mode=0755,size=1m"); err != nil {
		return err
	}
	if err := os.Chdir(m.stage); err != nil {
		return err
	}
	return errors.Join(os.Mkdir("root", 0o755), os.Mkdir("empty", 0o755))
}
