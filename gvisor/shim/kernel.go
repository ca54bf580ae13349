package shim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/control/client"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/container"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"github.com/sublet-sh/sublet/gvisor/sentry"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/runtime/seccomp"
)

// containerID is the same for every sandbox, since each has a jail to itself.
const containerID = "sandbox"

// A kernel is gVisor's two processes: the Sentry, which is the kernel proper, and the gofer, which opens files for it.
type kernel struct {
	container *container.Container
	// bridge is the other end of the guest's one descriptor of the host.
	bridge *os.File
}

func createKernel(wanted gvisorapi.Kernel) (*kernel, error) {
	if err := prepareJail(wanted.Size); err != nil {
		return nil, err
	}
	log.SetTarget(&log.Writer{Next: io.Discard})
	conf, err := newConfig()
	if err != nil {
		return nil, err
	}
	if wanted.WritesToHost {
		if err := guardHostFolders(conf); err != nil {
			return nil, fmt.Errorf("guarding the host's folders: %w", err)
		}
	}
	ours, theirs, err := packetPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	k := &kernel{bridge: ours}
	k.container, err = container.New(conf, container.Args{
		ID: containerID, Spec: newSpec(wanted.Size), BundleDir: "/run",
		PassFiles: map[int]*os.File{guestapi.ListenerFD: theirs},
	})
	return k, k.explain(err)
}

// guardHostFolders must come before gVisor's processes start.
func guardHostFolders(conf *config.Config) error {
	// Mounts keep .git read-only and cover hidden files. Linux lets a process of another mount namespace rename or
	// delete what they lie on. So the gofer, which has the mounts, makes every change, and the Sentry none.
	conf.DirectFS = false
	// The guest's filter is not enough: with an overlay of its own, a program can have gVisor copy a set-id file.
	return confine(seccomp.SetIDFilterForGVisor)
}

// prepareJail leaves what gVisor's processes look for.
func prepareJail(size gvisorapi.Size) error {
	content, err := json.Marshal(size)
	errs := []error{
		err, os.WriteFile(sentry.SizeFile, content, 0o644),
		os.Mkdir(sidecars, 0o755), os.Setenv("GVISOR_SIDECAR_BINARIES_DIR", sidecars),
		// When the host runs out of memory, sandboxes go first.
		os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0),
	}
	for _, sidecar := range []gvisorbinaries.Binary{
		gvisorbinaries.GvisorSentry, gvisorbinaries.GvisorSentryPrewarmer, gvisorbinaries.ProcUmounter,
	} {
		errs = append(errs, os.Symlink(gvisorapi.ShimPath, filepath.Join(sidecars, sidecar.Name)))
	}
	return errors.Join(errs...)
}

// packetPair returns two joined sockets that keep the bounds of messages. The first does not block a thread.
func packetPair() (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range ends {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20) // the host may allow less, which is only slower
	}
	err = unix.SetNonblock(ends[0], true)
	return os.NewFile(uintptr(ends[0]), "ours"), os.NewFile(uintptr(ends[1]), "theirs"), err
}

// call makes one call of the Sentry's own protocol.
func (k *kernel) call(method string, argument, result any) error {
	conn, err := client.ConnectTo(k.container.Sandbox.GetControlSocketPath())
	if err == nil {
		defer conn.Close()
		err = conn.Call(method, argument, result)
	}
	return k.explain(err)
}

// explain adds to an error what gVisor has said as it failed.
func (k *kernel) explain(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, k.crash())
}

// crash returns the start of what gVisor has said as it failed, or nil.
func (*kernel) crash() error {
	for _, file := range []string{panicLog, errorLog} {
		if content, _ := os.ReadFile(file); len(content) > 0 { // there may be none
			return fmt.Errorf("gVisor has failed: %.3000s", bytes.TrimSpace(content))
		}
	}
	return nil
}

func (k *kernel) openMounts() (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/%d/ns/mnt", k.container.GoferPid.Load()))
}

func (k *kernel) start() error {
	return k.call(sentryapi.ContMgrRootContainerStart, new(containerID), nil)
}

func (k *kernel) pause() error { return k.call(sentryapi.ContMgrPause, nil, nil) }

func (k *kernel) resume() {
	_ = k.call(sentryapi.ContMgrResume, nil, nil) // a Sentry that does not answer has died, and the shim follows
}
