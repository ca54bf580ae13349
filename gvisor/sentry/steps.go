package sentry

import (
	"time"

	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/usage"
)

// gVisor cannot kill a task in the middle of most system calls. So these amendments keep any one call from taking
// much more memory or disk than step, unless it has room for all.
const step = 16 << 20

func fits(t *kernel.Task, bytes uint64) bool {
	return bytes <= step || bytes <= usage.MaximumTotalMemoryBytes &&
		uint64(memoryInUse(t.Kernel()))+bytes <= usage.MaximumTotalMemoryBytes
}

// withoutPopulating leaves the pages of a mapping that does not fit to be taken as they are touched.
func withoutPopulating(mmap kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		const length, flags = 1, 3
		if args[flags].Value&linux.MAP_POPULATE != 0 && !fits(t, args[length].Uint64()) {
			args[flags].Value &^= linux.MAP_POPULATE
		}
		return mmap(t, number, args)
	}
}

const noOffset = -1

// inSteps splits a read or a write that might not fit. Offset says which argument is the place in the file.
func inSteps(offset int) func(kernel.SyscallFn) kernel.SyscallFn {
	const buffer, count = 1, 2
	return func(transfer kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			total := args[count].Value
			if int(total) < 0 || fits(t, uint64(total)) {
				return transfer(t, number, args)
			}
			for done := uintptr(0); ; {
				args[count].Value = min(total-done, step)
				n, control, err := transfer(t, number, args)
				if err != nil && done == 0 {
					return n, control, err
				} else if err != nil {
					return done, nil, nil //nolint:nilerr // as Linux does, it leaves the error to the next call
				}
				if done += n; n < step || done == total || isKilled(t) {
					return done, nil, nil
				}
				args[buffer].Value += n
				if offset != noOffset {
					args[offset].Value += n
				}
			}
		}
	}
}

func isKilled(t *kernel.Task) bool {
	return t.Interrupted() && t.PendingSignals()&linux.SignalSetOf(linux.SIGKILL) != 0
}

// allocations are the bytes of the whole sandbox. A gigabyte a second is slow enough for the server's measuring.
var allocations = rate.NewLimiter(1<<30, step)

// paced has fallocate take disk, or memory, no faster than a write could.
func paced(fallocate kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		const offset, length = 2, 3
		end := args[offset].Int64() + args[length].Int64()
		if args[length].Int64() <= 0 || end < 0 {
			return fallocate(t, number, args)
		}
		for at := args[offset].Int64(); at < end && !isKilled(t); at += min(end-at, step) {
			if t.StopRequested() { // as for a checkpoint, after which the call begins again
				return 0, nil, linuxerr.ERESTARTNOINTR
			}
			args[offset].Value, args[length].Value = uintptr(at), uintptr(min(end-at, step))
			t.UninterruptibleSleepStart()
			time.Sleep(allocations.ReserveN(time.Now(), int(args[length].Value)).Delay())
			t.UninterruptibleSleepFinish()
			if _, _, err := fallocate(t, number, args); err != nil {
				return 0, nil, err
			}
		}
		return 0, nil, nil
	}
}
