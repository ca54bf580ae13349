package sentry

import (
	"time"

	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/syscalls/linux"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// withSafeFreezing adds [guestapi.PrctlWriteFreezer]. gVisor's freezer takes the lock of each process's signal handlers,
// which execve replaces. If the two meet, it unlocks the wrong one, and the kernel dies.
func withSafeFreezing(prctl kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if args[0].Int() != guestapi.PrctlWriteFreezer || t.ThreadGroup() != t.Kernel().GlobalInit() {
			return prctl(t, number, args)
		}
		// That step of execve begins in no task from now on, and is over in any that has left the kernel or waits.
		tasks := t.Kernel().TaskSet()
		tasks.BeginExternalStop()
		defer tasks.EndExternalStop()
		const longestStep = 2 * time.Second // a task that stays for longer is in some other call
		deadline := time.Now().Add(longestStep)
		for _, other := range t.Kernel().RootPIDNamespace().Tasks() {
			for other != t && other.TaskGoroutineState() == kernel.TaskGoroutineRunningSys && time.Now().Before(deadline) {
				time.Sleep(50 * time.Microsecond)
			}
		}
		return linux.Pwrite64(t, number, arch.SyscallArguments{args[1], args[2], args[3]})
	}
}
