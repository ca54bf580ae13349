package bwrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// An instance is one sandbox.
type instance struct {
	runtime   *Runtime
	folder    string
	group     cgroup.Group
	hasVolume bool
	// loaded says that an earlier server started it. Then spec is zero, and monitor nil.
	loaded bool
	spec   runtime.Spec
	guest  atomic.Pointer[guestProcess] // nil until it has been found

	// These are for Start alone.
	size rootfs.Size
	view *rootfs.KernelView

	monitorMu sync.Mutex
	// monitor is bubblewrap's own process, which only waits for the guest. It is nil once it has been reaped.
	monitor *os.Process
}

// State is the cgroup, since the next server may run in another.
func (i *instance) State() json.RawMessage {
	state, _ := json.Marshal(i.group) // which cannot fail for this type
	return state
}

func (i *instance) Features() runtime.Features {
	return runtime.Features{Freezer: i.group.Freezes(), Volume: i.hasVolume}
}

// stopMonitor frees the memory of bubblewrap's process, and of the mount namespace in which the files were staged.
func (i *instance) stopMonitor() {
	i.monitorMu.Lock()
	defer i.monitorMu.Unlock()
	if i.monitor != nil {
		_ = i.monitor.Kill() // it may have exited with the guest
		_, _ = i.monitor.Wait()
		i.monitor = nil
	}
}

func (i *instance) Kill() error {
	guest := i.guest.Load()
	if guest == nil && i.loaded {
		var err error
		guest, err = i.findGuest()
		if errors.Is(err, guestclient.ErrStalled) {
			return errors.New("cannot find the guest, which accepts no connection")
		}
	}
	if guest == nil {
		i.group.Thaw()
		return nil
	}
	if err := guest.kill(); err != nil {
		return err
	}
	i.group.Thaw() // on cgroup v1, frozen processes must run in order to die
	return guest.awaitExit(guestclient.CallTimeout)
}

// FinishDying is needed on cgroup v1, where the frozen thread of a killed guest keeps its socket open.
func (i *instance) FinishDying() {
	if guest := i.guest.Load(); guest != nil && guest.isDying() {
		_ = i.Kill() // whoever stops the sandbox tries again, and reports
	}
}

func (i *instance) Destroy() error {
	i.abandonVolume()
	return i.Stop()
}

func (i *instance) Stop() error {
	if err := i.Kill(); err != nil {
		return err
	}
	if guest := i.guest.Load(); guest != nil {
		i.stopMonitor()
		guest.release()
	} else {
		i.killProcessGroup()
	}
	return i.removeGroup()
}

func (i *instance) HoldMounts() (release func()) {
	guest := i.guest.Load()
	if guest == nil || i.Features().Volume { // which must not be mounted twice
		return func() {}
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", guest.pid))
	if err != nil {
		return func() {}
	}
	return func() { namespace.Close() }
}

// killProcessGroup ends a launch whose guest was never found. Any guest is still in bubblewrap's process group.
func (i *instance) killProcessGroup() {
	if i.monitor == nil {
		return
	}
	group := -i.monitor.Pid
	_ = unix.Kill(group, unix.SIGKILL)
	i.stopMonitor()
	for {
		if _, err := unix.Wait4(group, nil, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (i *instance) Mount(folder runtime.Folder) error {
	work, err := i.runtime.mounter.OpenWork(folder, i.spec)
	if err != nil {
		return fmt.Errorf("opening a folder: %w", err)
	}
	defer work.Close()
	if err := i.inNamespace(unix.CLONE_NEWNS, work.Attach); err != nil {
		return fmt.Errorf("mounting a folder: %w", err)
	}
	return nil
}

func (i *instance) Cover(at string, covers runtime.Covers) error {
	return i.inNamespace(unix.CLONE_NEWNS, func() error { return rootfs.Cover(at, covers) })
}

func (i *instance) InNetwork(f func() error) error { return i.inNamespace(unix.CLONE_NEWNET, f) }

// inNamespace calls f on a throwaway thread that is in one of the sandbox's namespaces.
func (i *instance) inNamespace(kind int, f func() error) error {
	guest := i.guest.Load()
	if guest == nil {
		var err error
		if guest, err = i.findGuest(); err != nil {
			return err
		}
	}
	return thread.Throwaway(func() error {
		// A thread that shares its working folder cannot change its mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		err := guest.withPidfd(func(pidfd int) error { return unix.Setns(pidfd, kind) })
		switch {
		case errors.Is(err, unix.EPERM) && i.loaded:
			return runtime.ErrOutOfReach
		case err != nil:
			return fmt.Errorf("entering a namespace of the sandbox: %w", err)
		}
		return f()
	})
}
