package guest

import (
	"path"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A child that has yet to exec is continued at intervals, and killed at the timeout.
const forkInterval, forkTimeout = 20 * time.Millisecond, 10 * time.Second

// watchFork sees to it that a fork returns. Until its child has called exec the
// parent waits, with the table's lock, and any command may stop that child.
// Only one fork is watched at a time.
func watchFork() (stop func()) {
	// The waiting thread cannot be preempted, so a collection would stop the watchdog along with the world.
	percent := debug.SetGCPercent(-1)
	deadline := time.Now().Add(forkTimeout)
	returned := make(chan struct{})
	timer := time.AfterFunc(forkInterval, func() {
		for {
			signal := syscall.SIGCONT
			if time.Now().After(deadline) {
				signal = syscall.SIGKILL
			}
			signalPreExec(signal)
			select {
			case <-returned:
				return
			case <-time.After(forkInterval):
			}
		}
	})
	return func() {
		timer.Stop()
		close(returned)
		debug.SetGCPercent(percent)
	}
}

// signalPreExec signals the child that has yet to call exec. A command that poses as one harms only itself.
func signalPreExec(signal syscall.Signal) {
	for _, p := range readProcesses() {
		// gVisor does not say which processes have called exec, so there the name must do.
		if p.parent == 1 && (p.onlyForked || onGVisor) && p.name == path.Base(guestapi.GuestPath) {
			_ = syscall.Kill(p.pid, signal) // it may have gone
		}
	}
}
