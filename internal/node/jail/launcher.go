package jail

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// A Spec is all that is fixed when a sandbox starts. It is comparable.
type Spec struct {
	Image *image.Image
	IDs   ids.Range
	api.Resources
	// Volume makes DiskMB a hard limit, and reserves that much of the host's disk. The launch
	// fails with [disk.ErrNoRoom] unless LeaveFree bytes remain.
	Volume    bool
	LeaveFree int64
	// Rootless says that the server is root only of a user namespace, where overlays can do less.
	Rootless bool
}

// A Launcher starts and adopts the jails of one state folder.
type Launcher struct {
	bwrap      string
	filter     []byte
	cgroups    *cgroup.Tree
	volumes    disk.Formatter
	folder     string // has a folder for each jail
	folderFile *os.File
	stage      string // empty; each launch mounts over it in its own namespace

	mu     sync.Mutex
	idMaps map[string]*os.File
	waited time.Duration // for steps of recovery
}

// ErrNoExec means that nothing in a sandbox's /work could be run.
var ErrNoExec = errors.New("programs in the state folder cannot be run")

// NewLauncher prepares to run jails below the state folder.
func NewLauncher(state string, cgroups *cgroup.Tree) (*Launcher, error) {
	l := &Launcher{cgroups: cgroups, folder: filepath.Join(state, "sandboxes"), stage: filepath.Join(state, "stage"), idMaps: map[string]*os.File{}}
	var err error
	if l.bwrap, _, err = FindBubblewrap(); err != nil {
		return nil, err
	}
	if l.filter, err = assemble(policy()); err != nil {
		return nil, err
	}
	liftProcessLimit()
	// Whatever this process inherited would otherwise be open in every sandbox.
	if err := unix.CloseRange(3, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close_range: %w", err)
	}
	if err := errors.Join(os.MkdirAll(l.folder, 0o700), os.MkdirAll(l.stage, 0o700)); err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	if unix.Statfs(l.folder, &system) == nil && system.Flags&unix.ST_NOEXEC != 0 {
		return nil, ErrNoExec
	}
	l.folderFile, err = os.Open(l.folder)
	return l, err
}

func (l *Launcher) jail(name string) *Jail {
	return &Jail{Name: name, launcher: l, version: guestapi.Version, gone: make(chan struct{})}
}

// Launch starts a sandbox and returns when its guest answers. Until the guest
// is given a lease or a job, it exits as soon as this process does.
func (l *Launcher) Launch(ctx context.Context, spec Spec) (*Jail, error) {
	j := l.jail(strings.ToLower(rand.Text()[:16]))
	j.spec = spec
	err := j.start(spec)
	if err == nil {
		if err = j.introduce(ctx, spec); err != nil {
			err = &StartError{Output: strings.TrimSpace(j.LastWords()), cause: err}
		}
	}
	if err == nil {
		err = j.confineIPC()
	}
	if err != nil {
		return nil, errors.Join(err, j.Destroy())
	}
	return j, nil
}

// A StartError means that bubblewrap ran but no guest answered.
type StartError struct {
	Output string // what bubblewrap or the guest printed
	cause  error
}

func (e *StartError) Error() string {
	if e.Output == "" {
		return "the sandbox did not start, and printed nothing: " + e.cause.Error()
	}
	return "the sandbox did not start: " + e.Output
}

func (j *Jail) start(spec Spec) error {
	if err := errors.Join(os.Mkdir(j.Path(""), 0o700), os.Symlink(filepath.Base(spec.Image.Folder), j.Path(imageLink)), os.Symlink(spec.IDs.String(), j.Path(idsLink))); err != nil {
		return err
	}
	if err := j.noteVersion(); err != nil {
		return err
	}
	if needs := spec.Image.Needs; needs != nil {
		if err := os.WriteFile(j.Path(needsFile), []byte(strings.Join(needs, "\n")), 0o600); err != nil {
			return err
		}
	}
	socket, err := j.listen()
	if err != nil {
		return err
	}
	defer socket.Close() // from here on, only the guest's copy keeps it alive
	stderr, err := os.OpenFile(j.Path(stderrFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer stderr.Close()
	// The guest must be able to say that it has run nothing, also on a full disk. Not every file system can allocate ahead.
	if err := unix.Fallocate(int(stderr.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 1); errors.Is(err, unix.ENOSPC) {
		return err
	}
	grouped := make(chan error, 1)
	go func() { grouped <- j.createGroup(spec.Resources) }()
	return onThrowawayThread(func() (err error) {
		if err = errors.Join(j.mount(spec), <-grouped); err == nil {
			j.bwrap, err = j.startBubblewrap(spec, socket, stderr)
		}
		return err
	})
}

func (j *Jail) listen() (*os.File, error) {
	listener, err := net.ListenUnix("unix", j.socket())
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

// UsesImage reports whether any jail runs on the image in the given folder.
func (l *Launcher) UsesImage(folder string) bool {
	entries, err := os.ReadDir(l.folder)
	return err != nil || slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		target, _ := os.Readlink(filepath.Join(l.folder, entry.Name(), imageLink))
		return target == filepath.Base(folder)
	})
}

// Needed returns the names of the unpacked images and the snapshots that any jail runs on.
func (l *Launcher) Needed() (map[string]bool, error) {
	needed := map[string]bool{}
	entries, err := os.ReadDir(l.folder)
	for _, entry := range entries {
		names, readErr := os.ReadFile(filepath.Join(l.folder, entry.Name(), needsFile))
		if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
		for name := range strings.FieldsSeq(string(names)) {
			needed[name] = true
		}
	}
	return needed, err
}
