package bwrap

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// An instance is a jail whose program is the guest itself.
type instance struct {
	*Jail

	// These are for Start alone.
	size rootfs.Size
	view *rootfs.KernelView
}

func (i *instance) Start(launch runtime.Launch) error {
	i.size = i.runtime.sizer.sizeOf(i.spec)
	defer func() {
		i.view.Close()
		i.view = nil
	}()
	if err := i.Launch(i.program(), launch); err != nil {
		return err
	}
	if err := i.greet(launch); err != nil {
		return err
	}
	// Only the guest's answer says that bubblewrap has mounted /proc.
	if err := i.inNamespace(unix.CLONE_NEWNS|unix.CLONE_NEWCGROUP|unix.CLONE_NEWIPC, i.view.Attach); err != nil {
		return err
	}
	i.Settle()
	return nil
}

func (i *instance) program() Program {
	return Program{
		Path: guestapi.GuestPath,
		// The guest uses CAP_SETPCAP to drop all others for good.
		Capabilities: slices.Concat(guestapi.RootCapabilities, []string{"CAP_SETPCAP"}),
		Filter:       i.runtime.filter,
		Limits: cgroup.Limits{
			CPUs: i.spec.CPUCount, Processes: i.spec.MaxProcesses, MemoryBytes: int64(i.spec.MemoryMB) << 20,
		},
		// Coarse timers halve the wake-ups of the guest's Go runtime. The guest gives commands the usual ones.
		TimerSlack: time.Millisecond,
		Stage:      i.stageView,
		Jailed: func() error {
			if err := i.openUpNetwork(); err != nil {
				return err
			}
			return i.confineIPC()
		},
	}
}

// stageView makes the kernel's view while bubblewrap works.
func (i *instance) stageView(release func(...string) error) error {
	hasSys, err := rootfs.MakeSysPoint()
	if err != nil {
		return err
	}
	// Every mount but those of the devices is nodev already.
	if err := release("--dev-bind", rootfs.Root, "/"); err != nil {
		return err
	}
	i.view, err = rootfs.NewKernelView(i.size, hasSys)
	return err
}

func (i *instance) inMounts(f func() error) error { return i.inNamespace(unix.CLONE_NEWNS, f) }

func (i *instance) Mount(folder runtime.Folder) error { return i.MountWith(i.inMounts, folder) }

func (i *instance) Cover(at string, covers runtime.Covers) error {
	return i.inMounts(func() error { return rootfs.Cover(at, covers) })
}
