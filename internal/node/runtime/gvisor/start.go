package gvisor

import (
	"context"
	"errors"
	"os"
	goruntime "runtime"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
)

// gVisor keeps the limits on memory and processes itself, since passing the host's would end the whole sandbox.
// The host's are higher by what gVisor needs, and by what programs can take between two of its checks.
const (
	kernelBytes, bytesPerProcess = 256 << 20, 512 << 10
	kernelTasks, tasksPerProcess = 512, 4
)

func (i *instance) Start(launch runtime.Launch) error {
	if err := i.launchShim(launch); err != nil {
		return err
	}
	// Until the guest runs, the shim exits when this connection ends.
	shim, err := i.connect()
	if err != nil {
		return &runtime.StartError{Cause: err}
	}
	defer shim.Close()
	if err := i.boot(shim, launch); err != nil {
		return err
	}
	limits := guestapi.Limits{
		Processes: i.spec.MaxProcesses, Volume: i.spec.Volume, Size: guestapi.Size{MemoryBytes: i.size().MemoryBytes},
	}
	if err := launch.Greet(limits, nil); err != nil {
		return err
	}
	i.Settle()
	return nil
}

func (i *instance) size() gvisorapi.Size {
	return gvisorapi.Size{MemoryBytes: int64(i.spec.MemoryMB) << 20, CPUs: min(i.spec.CPUCount, goruntime.NumCPU())}
}

func (i *instance) launchShim(launch runtime.Launch) error {
	defer launch.Listener.Close()
	path, _, err := i.runtime.Find()
	if err != nil {
		return err
	}
	binary, err := rootfs.OpenProgram(path)
	if err != nil {
		return err
	}
	defer binary.Close()
	control, err := guestclient.ListenAt(i.folder, socketName)
	if err != nil {
		return err
	}
	defer control.Close()
	memory := i.size().MemoryBytes
	return i.Launch(bwrap.Program{
		Path: gvisorapi.ShimPath, Control: control,
		// gVisor needs them to confine itself further, and then gives them up. So does the shim.
		Capabilities: []string{"ALL"},
		Limits: cgroup.Limits{
			CPUs:        i.spec.CPUCount,
			Processes:   kernelTasks + tasksPerProcess*i.spec.MaxProcesses,
			MemoryBytes: memory + memory/16 + kernelBytes + bytesPerProcess*int64(i.spec.MaxProcesses),
		},
		// The jail has only the binary, the sandbox's files, and what gVisor needs to start.
		Stage: func(release func(...string) error) error {
			staged, err := binary.Stage()
			if err != nil {
				return err
			}
			return release("--dev-bind", staged, gvisorapi.ShimPath, "--dev-bind", rootfs.Root, gvisorapi.Root,
				"--dev-bind", os.DevNull, os.DevNull, "--dir", "/run", "--dir", "/tmp")
		},
	}, launch)
}

func (i *instance) boot(shim *shimConn, launch runtime.Launch) error {
	ctx := context.Background()
	err := i.JoinGroup()
	if err == nil {
		kernel := gvisorapi.Kernel{Size: i.size(), WritesToHost: i.spec.WritesToHost}
		err = shim.call(ctx, gvisorapi.Request{Create: &kernel}, guestclient.CallTimeout)
	}
	switch {
	case err != nil:
	case launch.From == nil:
		err = shim.call(ctx, gvisorapi.Request{Start: true}, guestclient.CallTimeout)
	default:
		if err := launch.MountFolders(); err != nil {
			return err
		}
		return shim.restore(ctx, *launch.From)
	}
	if err != nil {
		return &runtime.StartError{Cause: errors.New(err.Error())} // no failure of a start is a guest's refusal
	}
	return nil
}
