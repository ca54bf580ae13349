package jail

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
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
	filterFD        = guestapi.ListenerFD + 1
	userNamespaceFD = guestapi.ListenerFD + 2
)

func bubblewrapArgs(spec Spec) []string {
	args := []string{
		"bwrap",
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", image.Hostname,
		"--dev-bind", stagedRoot, "/", // where every mount but those of the devices is nodev already
		"--proc", "/proc",
		"--chdir", "/",
		"--seccomp", strconv.Itoa(filterFD),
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

	attributes := &syscall.SysProcAttr{Setsid: true} // out of reach of the server's terminal
	if group, err := j.group.Birthplace(); err != nil {
		return nil, err
	} else if group != nil {
		defer group.Close()
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(group.Fd())
	}
	files := []*os.File{stderr, stderr, stderr, guestapi.ListenerFD: socket, filterFD: filter}
	if !owner.Single() {
		// Bubblewrap would map its own root to ours. So it runs as the sandbox's root, which may enter a namespace that it owns.
		if err := impersonate(owner.Host(0)); err != nil {
			return nil, fmt.Errorf("taking the id of the sandbox's root: %w", err)
		}
		users, err := l.newUserNamespace(owner.Mapping(), owner.Mapping())
		if err != nil {
			return nil, err
		}
		defer users.Close()
		files = append(files, users)
	}
	process, err := os.StartProcess(l.bwrap, bubblewrapArgs(spec), &os.ProcAttr{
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
