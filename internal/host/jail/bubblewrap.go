package jail

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/image"
)

// The ways in which bubblewrap itself can be unusable.
var (
	ErrNoBubblewrap  = errors.New("bubblewrap (bwrap) is not installed")
	ErrOldBubblewrap = errors.New("bubblewrap 0.8 or later is needed")
)

// FindBubblewrap returns the path and the version of the bwrap on PATH.
func FindBubblewrap() (path, version string, err error) {
	if path, err = exec.LookPath("bwrap"); err != nil {
		return "", "", ErrNoBubblewrap
	}
	output, err := exec.Command(path, "--version").Output()
	if err != nil {
		return "", "", fmt.Errorf("running %s --version: %w", path, err)
	}
	var major, minor int
	_, _ = fmt.Sscanf(string(output), "bubblewrap %s", &version)
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major == 0 && minor < 8 {
		return "", "", fmt.Errorf("%w, and %s is version %q", ErrOldBubblewrap, path, version)
	}
	return path, version, nil
}

// rootCapabilities are what the sandbox's root keeps, within its own namespaces:
// enough to own its files and processes, and nothing that configures a kernel.
var rootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
	"CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE",
}

const (
	filterFD          = wire.ListenerFD + 1
	maxSharedMemoryMB = 1024
)

func bubblewrapArgs(spec Spec) []string {
	// Files there stay in memory when their processes are killed, so they must leave room for a command to delete them.
	sharedMemoryBytes := min(spec.MemoryMB/2, maxSharedMemoryMB) << 20
	args := []string{
		"bwrap",
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", image.Hostname,
		"--bind", stagedRoot, "/",
		"--proc", "/proc",
		"--dev", "/dev",
		"--perms", "1777", "--size", strconv.Itoa(sharedMemoryBytes), "--tmpfs", "/dev/shm",
		"--remount-ro", "/dev",
		"--chdir", "/",
		"--seccomp", strconv.Itoa(filterFD),
		"--as-pid-1",
		"--cap-drop", "ALL",
	}
	if spec.IDs.Single() {
		id := strconv.Itoa(wire.UserID)
		args = append(args, "--unshare-user", "--uid", id, "--gid", id)
	} else {
		for _, capability := range rootCapabilities {
			args = append(args, "--cap-add", capability)
		}
		args = append(args, "--cap-add", "CAP_SETPCAP") // which the guest uses to drop the rest for good
	}
	return append(args, "--", wire.GuestPath)
}

// startBubblewrap runs the guest on the mounts of the calling thread.
func (j *Jail) startBubblewrap(spec Spec, socket, stderr *os.File) (*os.Process, error) {
	l, owner := j.launcher, spec.IDs
	filter, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer filter.Close()
	_, err = writer.Write(l.filter) // far smaller than a pipe
	if err = errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}

	// Bubblewrap would map its own root to ours, so it starts in a namespace
	// where root is an unprivileged id already.
	attributes := &syscall.SysProcAttr{}
	if !owner.Single() {
		attributes = owner.NewNamespace()
	}
	attributes.Setsid = true // out of reach of the server's terminal
	if group, err := j.group.Birthplace(); err != nil {
		return nil, err
	} else if group != nil {
		defer group.Close()
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(group.Fd())
	}
	process, err := os.StartProcess(l.bwrap, bubblewrapArgs(spec), &os.ProcAttr{
		Dir: "/",
		// The guest waits far more than it computes, and each idle processor costs memory.
		Env:   []string{"GOMAXPROCS=2"},
		Files: []*os.File{stderr, stderr, stderr, wire.ListenerFD: socket, filterFD: filter},
		Sys:   attributes,
	})
	if err != nil {
		return nil, fmt.Errorf("starting bubblewrap in a user namespace: %w", err)
	}
	return process, nil
}
