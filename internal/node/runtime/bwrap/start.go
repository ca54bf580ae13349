package bwrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// monitorLifetime is how long bubblewrap's own process stays after the start. A short job ends before that.
const monitorLifetime = time.Second

func (i *instance) Start(launch runtime.Launch) error {
	i.size = i.runtime.sizer.sizeOf(i.spec)
	defer func() {
		i.view.Close()
		i.view = nil
	}()
	err := thread.Throwaway(func() error {
		defer launch.Listener.Close() // so that a guest which fails to start refuses the greeting
		return i.stageAndSpawn(launch)
	})
	if err != nil {
		return err
	}
	if err := i.greet(launch); err != nil {
		return err
	}
	// Only the guest's answer says that bubblewrap has mounted /proc.
	if err := i.inNamespace(unix.CLONE_NEWNS|unix.CLONE_NEWCGROUP|unix.CLONE_NEWIPC, i.view.Attach); err != nil {
		return err
	}
	// A volume can be reached only through the monitor's mount namespace.
	if !i.hasVolume {
		time.AfterFunc(monitorLifetime, i.stopMonitor)
	}
	return nil
}

// stageAndSpawn moves a throwaway thread to a new mount namespace, and starts bubblewrap there
// while a second thread mounts the sandbox's files. The two take about as long.
func (i *instance) stageAndSpawn(launch runtime.Launch) error {
	namespace, err := rootfs.NewNamespace()
	if err != nil {
		return err
	}
	defer namespace.Close()
	root, rootWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer root.Close()

	staged := make(chan error, 1)
	go func() { staged <- i.stage(namespace, rootWriter) }()
	info, err := i.spawn(launch, root)
	if err != nil {
		return errors.Join(<-staged, err)
	}
	defer info.Close()
	if err := <-staged; err != nil {
		return err
	}
	if err := i.awaitNamespaces(info); err != nil {
		return &runtime.StartError{Cause: err}
	}
	return nil
}

// stage mounts the sandbox's files, and then lets bubblewrap go on with them.
func (i *instance) stage(namespace, root *os.File) error {
	defer root.Close()
	return thread.Throwaway(func() error {
		if err := i.runtime.mounter.Stage(namespace, i.folder, i.spec); err != nil {
			return err
		}
		hasSys, err := rootfs.MakeSysPoint()
		if err != nil {
			return err
		}
		if _, err := root.WriteString(rootArgs); err != nil {
			return err
		}
		root.Close() // so that the view is made while bubblewrap works
		i.view, err = rootfs.NewKernelView(i.size, hasSys)
		return err
	})
}

// spawn starts bubblewrap on a throwaway thread, and returns the pipe on which that will name the guest.
func (i *instance) spawn(launch runtime.Launch, root *os.File) (*os.File, error) {
	if err := i.createGroup(); err != nil {
		return nil, err
	}
	info, infoWriter, err := unbreakablePipe()
	if err != nil {
		return nil, err
	}
	defer infoWriter.Close()
	if i.monitor, err = i.startBubblewrap(launch, infoWriter, root); err != nil {
		info.Close()
		return nil, err
	}
	return info, nil
}

// unbreakablePipe returns a pipe whose writer is a reader too, so that writing to it works after this server has died.
// Bubblewrap writes between starting its child and letting that go on. If it died there, the child would wait for ever.
func unbreakablePipe() (reader, writer *os.File, err error) {
	reader, writeOnly, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer writeOnly.Close()
	writer, err = os.OpenFile(fmt.Sprint("/proc/self/fd/", writeOnly.Fd()), os.O_RDWR, 0)
	if err != nil {
		reader.Close()
		return nil, nil, err
	}
	return reader, writer, nil
}

// awaitNamespaces returns when bubblewrap has made the sandbox's namespaces, and their limits are set.
func (i *instance) awaitNamespaces(info *os.File) error {
	var child struct {
		PID int `json:"child-pid"`
	}
	_ = info.SetReadDeadline(time.Now().Add(guestclient.CallTimeout)) // a pipe takes one
	if err := json.NewDecoder(info).Decode(&child); err != nil {
		return err
	}
	if _, err := i.setGuest(child.PID, i.spec.IDs.Host(0)); err != nil {
		return err
	}
	if err := i.openUpNetwork(); err != nil {
		return err
	}
	return i.confineIPC()
}
