package bwrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// removeGroup waits a little for processes that are not ours to wait for, such as an earlier server's bubblewrap.
func (j *Jail) removeGroup() error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := j.runtime.cgroups.Remove(j.group)
		if !errors.Is(err, unix.EBUSY) || pause > 10*time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

func (i *instance) AwaitFrozen(ctx context.Context) error { return i.group.AwaitFrozen(ctx) }

// greet gives the guest the files of its cgroup and its view, and the limits that no cgroup keeps.
func (i *instance) greet(launch runtime.Launch) error {
	files, roles, err := i.openGroup()
	defer guestapi.CloseAll(files)
	if err != nil {
		return err
	}
	limits := guestapi.Limits{Roles: append(roles, i.view.Roles...), Volume: i.hasVolume, Size: i.size.Size}
	if !i.runtime.cgroups.LimitsProcesses() {
		limits.Processes = i.spec.MaxProcesses
	}
	if !i.runtime.cgroups.LimitsMemory() {
		limits.MemoryBytes = int64(i.spec.MemoryMB) << 20
	}
	return launch.Greet(limits, slices.Concat(files, i.view.Files))
}

// openGroup opens the cgroup's files for the guest.
func (i *instance) openGroup() (files []*os.File, roles []guestapi.Role, err error) {
	err = i.withRightToJoin(func() (err error) {
		files, roles, err = i.group.Handles()
		return err
	})
	return files, roles, err
}

// withRightToJoin calls a function that opens the cgroup's files. On v1, a process can join only
// through a file that the machine's root has opened, or that its own user has.
func (j *Jail) withRightToJoin(open func() error) error {
	if !j.spec.Rootless || j.group.Unified || len(j.group.Folders) == 0 {
		return open()
	}
	return thread.Throwaway(func() error {
		if err := becomeUser(j.spec.IDs.Host(0)); err != nil {
			return err
		}
		// The files are still the server's to open.
		if err := unix.Setfsuid(0); err != nil {
			return err
		}
		return open()
	})
}

// ipcSettings keep System V queues and semaphores, which outlive their processes, from holding much memory.
var ipcSettings = map[string]string{"msgmni": "8", "sem": "32000 32000 500 1024"}

// confineIPC changes the settings of the sandbox's own namespace, on a throwaway thread.
// Some kernels let only the machine's root do so.
func (i *instance) confineIPC() error {
	err := i.guest.Load().withPidfd(func(pidfd int) error { return unix.Setns(pidfd, unix.CLONE_NEWIPC) })
	if err != nil {
		return err
	}
	// On newer kernels the settings belong to the namespace's root, and on older ones to the machine's.
	for _, owner := range []int{i.spec.IDs.Host(0), 0} {
		if err := becomeUser(owner); err != nil {
			return err
		}
		err := writeIPCSettings()
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EROFS) {
			return err
		}
	}
	return nil
}

// writeIPCSettings tries each setting, since a kernel may allow only some, and returns the first failure.
func writeIPCSettings() (first error) {
	for name, value := range ipcSettings {
		err := os.WriteFile("/proc/sys/kernel/"+name, []byte(value), 0)
		if first == nil {
			first = err
		}
	}
	return first
}
