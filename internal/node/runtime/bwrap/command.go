package bwrap

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// These follow the descriptors that the program gets.
const (
	filterFD = iota + guestapi.ListenerFD + 2
	infoFD
	rootArgsFD
	userNamespaceFD
)

// A Program is what a jail runs as its first process.
type Program struct {
	Path string
	// Control, unless nil, is its descriptor after [guestapi.ListenerFD].
	Control *os.File
	// Capabilities are those that it has in the jail's namespaces, if those have a root.
	Capabilities []string
	// Filter, unless nil, is its seccomp filter.
	Filter []byte
	Limits cgroup.Limits
	// TimerSlack is zero for the usual one.
	TimerSlack time.Duration
	// Stage runs on the thread that has mounted the sandbox's files. It calls release with the arguments of bubblewrap
	// that give the program its root. Bubblewrap waits for those on a pipe, so it can load meanwhile.
	// If the pipe ends without them, its root is empty and there is nothing to run.
	Stage func(release func(args ...string) error) error
	// Jailed, unless nil, runs on a throwaway thread once the namespaces are there.
	Jailed func() error
}

func (p Program) bubblewrapArgs(spec runtime.Spec) []string {
	args := []string{
		"bwrap",
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", guestapi.Hostname,
		"--args", strconv.Itoa(rootArgsFD),
		"--proc", "/proc",
		"--chdir", "/",
		"--info-fd", strconv.Itoa(infoFD),
		"--as-pid-1",
		"--cap-drop", "ALL",
	}
	if p.Filter != nil {
		args = append(args, "--seccomp", strconv.Itoa(filterFD))
	}
	if spec.IDs.Single() {
		id := strconv.Itoa(guestapi.UserID)
		args = append(args, "--unshare-user", "--uid", id, "--gid", id)
	} else {
		args = append(args, "--userns", strconv.Itoa(userNamespaceFD), "--uid", "0", "--gid", "0")
		for _, capability := range p.Capabilities {
			args = append(args, "--cap-add", capability)
		}
	}
	return append(args, "--", p.Path)
}

// startBubblewrap runs a program on the mounts of the calling thread, which must be a throwaway one.
// Bubblewrap reads its last arguments from root, and writes the program's pid to info.
func (j *Jail) startBubblewrap(program Program, launch runtime.Launch, info, root *os.File) (*os.Process, error) {
	filter, err := pipeWith(program.Filter)
	if err != nil {
		return nil, err
	}
	defer filter.Close()
	files := []*os.File{
		launch.Log, launch.Log, launch.Log,
		guestapi.ListenerFD: launch.Listener, program.Control, filterFD: filter, infoFD: info, rootArgsFD: root,
	}

	attributes := &syscall.SysProcAttr{Setsid: true} // out of reach of the server's terminal
	group, err := j.group.OpenStartFolder()
	if err != nil {
		return nil, err
	}
	if group != nil {
		defer group.Close()
		attributes.UseCgroupFD = true
		attributes.CgroupFD = int(group.Fd())
	}

	if owner := j.spec.IDs; !owner.Single() {
		// Bubblewrap would map its own root to ours, and some hosts let no unprivileged process make a user namespace.
		// So it runs as the sandbox's root, and enters a namespace that this thread has made in that user's name.
		if err := impersonate(owner.Host(0)); err != nil {
			return nil, fmt.Errorf("taking the id of the sandbox's root: %w", err)
		}
		mapping := j.spec.Image.Inside(owner).Mapping()
		users, err := ids.NewUserNamespace(mapping, mapping)
		if err != nil {
			return nil, err
		}
		defer users.Close()
		files = append(files, users)
	}
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(program.TimerSlack), 0, 0, 0); err != nil {
		return nil, err
	}
	process, err := os.StartProcess(j.runtime.program, program.bubblewrapArgs(j.spec), &os.ProcAttr{
		Dir: "/",
		// The guest waits far more than it computes, and each idle processor costs memory.
		Env:   []string{"GOMAXPROCS=2"},
		Files: files,
		Sys:   attributes,
	})
	if err != nil {
		return nil, fmt.Errorf("starting bubblewrap: %w", err)
	}
	return process, nil
}

// pipeWith returns a pipe that yields content, which is far smaller than a pipe's buffer.
func pipeWith(content []byte) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	if _, err := writer.Write(content); err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}
