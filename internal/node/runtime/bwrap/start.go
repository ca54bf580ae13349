package bwrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// monitorLifetime is how long bubblewrap's own process stays after the start. A short job ends before that.
const monitorLifetime = time.Second

// Launch starts a program in the jail, and returns when its namespaces are there. Call [Jail.Settle] once it answers.
func (j *Jail) Launch(program Program, launch runtime.Launch) error {
	return thread.Throwaway(func() error {
		defer launch.Listener.Close() // so that a program which fails to start refuses the greeting
		return j.stageAndSpawn(program, launch)
	})
}

// Settle frees what only the start has needed.
func (j *Jail) Settle() {
	// A volume can be reached only through the monitor's mount namespace.
	if !j.hasVolume {
		time.AfterFunc(monitorLifetime, j.stopMonitor)
	}
}

// stageAndSpawn moves a throwaway thread to a new mount namespace, and starts bubblewrap there
// while a second thread mounts the sandbox's files. The two take about as long.
func (j *Jail) stageAndSpawn(program Program, launch runtime.Launch) error {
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
	go func() { staged <- j.stage(program, namespace, rootWriter) }()
	info, err := j.spawn(program, launch, root)
	if err != nil {
		return errors.Join(<-staged, err)
	}
	defer info.Close()
	if err := <-staged; err != nil {
		return err
	}
	err = j.awaitNamespaces(info)
	if err == nil && program.Jailed != nil {
		err = program.Jailed()
	}
	if err != nil {
		return &runtime.StartError{Cause: err}
	}
	return nil
}

// stage mounts the sandbox's files, and then lets bubblewrap go on with them.
func (j *Jail) stage(program Program, namespace, root *os.File) error {
	defer root.Close()
	return thread.Throwaway(func() error {
		if err := j.runtime.mounter.Stage(namespace, j.folder, j.spec); err != nil {
			return err
		}
		return program.Stage(func(args ...string) error {
			defer root.Close()
			_, err := root.WriteString(strings.Join(args, "\x00") + "\x00")
			return err
		})
	})
}

// spawn starts bubblewrap on a throwaway thread, and returns the pipe on which that will name the program.
func (j *Jail) spawn(program Program, launch runtime.Launch, root *os.File) (*os.File, error) {
	if err := j.group.Create(program.Limits); err != nil {
		return nil, fmt.Errorf("making the sandbox's cgroup: %w", err)
	}
	info, infoWriter, err := unbreakablePipe()
	if err != nil {
		return nil, err
	}
	defer infoWriter.Close()
	if j.monitor, err = j.startBubblewrap(program, launch, infoWriter, root); err != nil {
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

// awaitNamespaces returns when bubblewrap has made the jail's namespaces.
func (j *Jail) awaitNamespaces(info *os.File) error {
	var child struct {
		PID int `json:"child-pid"`
	}
	_ = info.SetReadDeadline(time.Now().Add(guestclient.CallTimeout)) // a pipe takes one
	if err := json.NewDecoder(info).Decode(&child); err != nil {
		return err
	}
	_, err := j.setGuest(child.PID, j.spec.IDs.Host(0))
	return err
}

// JoinGroup moves the program to a cgroup that is for the whole jail. Call it before the program starts any other.
func (j *Jail) JoinGroup() error {
	return j.withRightToJoin(func() error { return j.group.Add(j.guest.Load().pid) })
}
