// Package thread runs code on a thread of its own, for what Linux keeps by thread: namespaces, ids and capabilities.
package thread

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Throwaway calls f on a thread that ends afterwards, so that f may
// change the thread's namespaces and ids and undo nothing.
func Throwaway(f func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- f()
			return
		}
		// The main thread cannot end, and /proc/self speaks of it. Hold on to it, so that f gets another.
		defer runtime.UnlockOSThread()
		result <- Throwaway(f)
	}()
	return <-result
}
