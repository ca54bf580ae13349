package ids

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// holderLifetime is far more than a holder is needed for.
var holderLifetime = unix.Timespec{Sec: 30}

// cloneHolder calls clone, and returns the child's pid or a negated errno. The child runs no Go code and touches no
// memory: it asks for SIGKILL at the death of the calling thread, sleeps, and exits. It shares the server's
// descriptors, and so its lock on the state folder, which is why it exits at once if it finds its parent gone.
//
// Only a process can create a user namespace. Go could start one, but only by a full fork, after which every page of
// the server faults anew, or by executing a program, which costs about a millisecond.
//
//go:noescape
func cloneHolder(flags uintptr, lifetime *unix.Timespec, parent int) int

// NewUserNamespace returns a user namespace with the given mappings. Its owner is the calling thread's user.
func NewUserNamespace(uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pid, err := startHolder()
	if err != nil {
		return nil, fmt.Errorf("creating a user namespace: %w", err)
	}
	defer stopHolder(pid)
	folder := fmt.Sprint("/proc/", pid)
	err = errors.Join(writeMapping(folder+"/uid_map", uids), writeMapping(folder+"/gid_map", gids))
	if err != nil {
		return nil, fmt.Errorf("mapping the ids of a user namespace: %w", err)
	}
	return os.Open(folder + "/ns/user")
}

// startHolder needs a locked thread.
func startHolder() (pid int, err error) {
	// The child inherits the mask. A signal handler would run on memory that it shares with this thread.
	var all, usual unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &usual); err != nil {
		return 0, err
	}
	const flags = unix.CLONE_NEWUSER | unix.CLONE_VM | unix.CLONE_FILES | uintptr(unix.SIGCHLD)
	pid = cloneHolder(flags, &holderLifetime, os.Getpid())
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &usual, nil) // which has just worked
	if pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, nil
}

func stopHolder(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL) // it is our child, so the pid is its own until the wait
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func writeMapping(file string, mapping []syscall.SysProcIDMap) error {
	var lines strings.Builder
	for _, m := range mapping {
		fmt.Fprintln(&lines, m.ContainerID, m.HostID, m.Size)
	}
	return os.WriteFile(file, []byte(lines.String()), 0) // in one write, as the kernel requires
}
