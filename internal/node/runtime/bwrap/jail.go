package bwrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// A Jail is the namespaces and the cgroup around one program, which listens on the guest's socket. It has those
// methods of a [runtime.Instance] that do not depend on the program, and calls it the guest whichever it is.
type Jail struct {
	runtime   *Runtime
	folder    string
	group     cgroup.Group
	hasVolume bool
	// loaded says that an earlier server started it. Then spec is zero, and monitor nil.
	loaded bool
	spec   runtime.Spec
	guest  atomic.Pointer[guestProcess] // nil until it has been found

	monitorMu sync.Mutex
	// monitor is bubblewrap's own process, which only waits for the guest. It is nil once it has been reaped.
	monitor *os.Process
}

// NewJail returns a jail that has not started, and changes nothing. With whole, its cgroup holds all that runs in it.
func (r *Runtime) NewJail(folder string, spec runtime.Spec, whole bool) *Jail {
	group := r.cgroups.Plan(filepath.Base(folder))
	group.Whole = whole
	return &Jail{runtime: r, folder: folder, spec: spec, group: group, hasVolume: spec.Volume}
}

// LoadJail returns the jail that an earlier server started in a folder, from its [Jail.State].
func (r *Runtime) LoadJail(folder string, state json.RawMessage) *Jail {
	j := &Jail{runtime: r, folder: folder, loaded: true}
	_ = json.Unmarshal(state, &j.group) // without a whole state, the group was never made
	_, err := os.Stat(filepath.Join(folder, rootfs.VolumeFile))
	j.hasVolume = !errors.Is(err, fs.ErrNotExist)
	_, _ = j.findGuest() // Kill tries again
	return j
}

// State is the cgroup, since the next server may run in another.
func (j *Jail) State() json.RawMessage {
	state, _ := json.Marshal(j.group) // which cannot fail for this type
	return state
}

// Features is [runtime.Instance.Features].
func (j *Jail) Features() runtime.Features {
	return runtime.Features{Freezer: j.group.Freezes(), Volume: j.hasVolume}
}

// stopMonitor frees the memory of bubblewrap's process, and of the mount namespace in which the files were staged.
func (j *Jail) stopMonitor() {
	j.monitorMu.Lock()
	defer j.monitorMu.Unlock()
	if j.monitor != nil {
		_ = j.monitor.Kill() // it may have exited with the guest
		_, _ = j.monitor.Wait()
		j.monitor = nil
	}
}

// Kill is [runtime.Instance.Kill].
func (j *Jail) Kill() error {
	guest := j.guest.Load()
	if guest == nil && j.loaded {
		var err error
		guest, err = j.findGuest()
		if errors.Is(err, guestclient.ErrStalled) {
			return errors.New("cannot find the guest, which accepts no connection")
		}
	}
	if guest == nil {
		j.group.Thaw()
		return nil
	}
	if err := guest.kill(); err != nil {
		return err
	}
	j.group.Thaw() // on cgroup v1, frozen processes must run in order to die
	return guest.awaitExit(guestclient.CallTimeout)
}

// FinishDying is needed on cgroup v1, where the frozen thread of a killed guest keeps its socket open.
func (j *Jail) FinishDying() {
	if guest := j.guest.Load(); guest != nil && guest.isDying() {
		_ = j.Kill() // whoever stops the sandbox tries again, and reports
	}
}

// Destroy is [runtime.Instance.Destroy].
func (j *Jail) Destroy() error {
	j.abandonVolume()
	return j.Stop()
}

// Stop is [runtime.Instance.Stop].
func (j *Jail) Stop() error {
	if err := j.Kill(); err != nil {
		return err
	}
	if guest := j.guest.Load(); guest != nil {
		j.stopMonitor()
		guest.release()
	} else {
		j.killProcessGroup()
	}
	return j.removeGroup()
}

// HoldMounts is [runtime.Instance.HoldMounts].
func (j *Jail) HoldMounts() (release func()) {
	guest := j.guest.Load()
	if guest == nil || j.Features().Volume { // which must not be mounted twice
		return func() {}
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", guest.pid))
	if err != nil {
		return func() {}
	}
	return func() { namespace.Close() }
}

// killProcessGroup ends a launch whose guest was never found. Any guest is still in bubblewrap's process group.
func (j *Jail) killProcessGroup() {
	if j.monitor == nil {
		return
	}
	group := -j.monitor.Pid
	_ = unix.Kill(group, unix.SIGKILL)
	j.stopMonitor()
	for {
		if _, err := unix.Wait4(group, nil, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// MountWith is [runtime.Instance.Mount], for a function that calls another on a throwaway thread whose root is the
// sandbox's.
func (j *Jail) MountWith(enter func(func() error) error, folder runtime.Folder) error {
	work, err := j.runtime.mounter.OpenWork(folder, j.spec)
	if err != nil {
		return fmt.Errorf("opening a folder: %w", err)
	}
	defer work.Close()
	if err := enter(work.Attach); err != nil {
		return fmt.Errorf("mounting a folder: %w", err)
	}
	return nil
}

// InNetwork is [runtime.Instance.InNetwork].
func (j *Jail) InNetwork(f func() error) error { return j.inNamespace(unix.CLONE_NEWNET, f) }

// inNamespace calls f on a throwaway thread that is in one of the sandbox's namespaces.
func (j *Jail) inNamespace(kind int, f func() error) error {
	guest := j.guest.Load()
	if guest == nil {
		var err error
		if guest, err = j.findGuest(); err != nil {
			return err
		}
	}
	return guest.withPidfd(func(pidfd int) error { return j.Enter(pidfd, kind, f) })
}

// Enter calls f on a throwaway thread that has joined namespaces of the jail's, by a descriptor of one or of a process.
func (j *Jail) Enter(fd, kind int, f func() error) error {
	return thread.Throwaway(func() error {
		// A thread that shares its working folder cannot change its mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		switch err := unix.Setns(fd, kind); {
		case errors.Is(err, unix.EPERM) && j.loaded:
			return runtime.ErrOutOfReach
		case err != nil:
			return fmt.Errorf("entering a namespace of the sandbox: %w", err)
		}
		return f()
	})
}
