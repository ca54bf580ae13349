package jail

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// onThrowawayThread calls f on a thread that ends afterwards, so that f may
// change the thread's namespaces and ids and undo nothing.
func onThrowawayThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- f()
			return
		}
		// The main thread cannot end, and /proc/self speaks of it. Hold on to it, so that f gets another.
		defer runtime.UnlockOSThread()
		result <- onThrowawayThread(f)
	}()
	return <-result
}

// becomeUser changes the effective id of a throwaway thread, and of no other.
func becomeUser(id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
