package bwrap

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// rootCapabilities are what the sandbox's root keeps, within its own namespaces:
// enough to own its files and processes and for sshd to confine its own, and nothing that configures a kernel.
var rootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
	"CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT",
}

const (
	filterFD        = guestapi.ListenerFD + 1
	infoFD          = guestapi.ListenerFD + 2
	rootArgsFD      = guestapi.ListenerFD + 3
	userNamespaceFD = guestapi.ListenerFD + 4
)

// rootArgs give the sandbox its files, where every mount but those of the devices is nodev already.
// Bubblewrap waits for them on a pipe, so it can load while the files are being mounted.
// If the pipe ends without them, its root is empty and there is no guest to run.
const rootArgs = "--dev-bind\x00" + rootfs.Root + "\x00/\x00"

func bubblewrapArgs(spec runtime.Spec) []string {
	args := []string{
		"bwrap",
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", image.Hostname,
		"--args", strconv.Itoa(rootArgsFD),
		"--proc", "/proc",
		"--chdir", "/",
		"--seccomp", strconv.Itoa(filterFD),
		"--info-fd", strconv.Itoa(infoFD),
		"--as-pid-1",
		"--cap-drop", "ALL",
	}
	if spec.IDs.Single() {
		id := strconv.Itoa(guestapi.UserID)
		args = append(args, "--unshare-user", "--uid", id, "--gid", id)
	} else {
		args = append(args, "--userns", strconv.Itoa(userNamespaceFD), "--uid", "0", "--gid", "0")
		for _, capability := range rootCapabilities {
			args = append(args, "--cap-add", capability)
		}
		args = append(args, "--cap-add", "CAP_SETPCAP") // which the guest uses to drop the rest for good
	}
	return append(args, "--", guestapi.GuestPath)
}

// startBubblewrap runs the guest on the mounts of the calling thread, which must be a throwaway one.
// Bubblewrap reads [rootArgs] from root, and writes the guest's pid to info.
func (i *instance) startBubblewrap(launch runtime.Launch, info, root *os.File) (*os.Process, error) {
	filter, err := pipeWith(i.runtime.filter)
	if err != nil {
		return nil, err
	}
	defer filter.Close()
	files := []*os.File{
		launch.Log, launch.Log, launch.Log,
		guestapi.ListenerFD: launch.Listener, filterFD: filter, infoFD: info, rootArgsFD: root,
	}

	attributes := &syscall.SysProcAttr{Setsid: true} // out of reach of the server's terminal
	group, err := i.group.OpenStartFolder()
	if err != nil {
		return nil, err
	}
	if group != nil {
		defer group.Close()
		attributes.UseCgroupFD = true
		attributes.CgroupFD = int(group.Fd())
	}

	if owner := i.spec.IDs; !owner.Single() {
		// Bubblewrap would map its own root to ours, and some hosts let no unprivileged process make a user namespace.
		// So it runs as the sandbox's root, and enters a namespace that this thread has made in that user's name.
		if err := impersonate(owner.Host(0)); err != nil {
			return nil, fmt.Errorf("taking the id of the sandbox's root: %w", err)
		}
		mapping := i.spec.Image.Inside(owner).Mapping()
		users, err := ids.NewUserNamespace(mapping, mapping)
		if err != nil {
			return nil, err
		}
		defer users.Close()
		files = append(files, users)
	}
	// Coarse timers halve the wake-ups of the guest's Go runtime. The guest gives commands the usual ones.
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0, 0, 0); err != nil {
		return nil, err
	}
	process, err := os.StartProcess(i.runtime.program, bubblewrapArgs(i.spec), &os.ProcAttr{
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
