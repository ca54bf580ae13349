package sentry

import (
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	calls "gvisor.dev/gvisor/pkg/sentry/syscalls/linux"
	"gvisor.dev/gvisor/pkg/sentry/usage"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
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

// shortened has a call that might not fit do one step, for calls that may do less than they are asked.
// Count says which argument is the number of bytes.
func shortened(count int) func(kernel.SyscallFn) kernel.SyscallFn {
	return func(call kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if !fits(t, args[count].Uint64()) {
				args[count].Value = step
			}
			return call(t, number, args)
		}
	}
}

// A direction has the calls for one buffer: at the file's own place, and at an offset.
type direction struct{ next, at kernel.SyscallFn }

var (
	reading = direction{inSteps(noOffset)(calls.Read), inSteps(3)(calls.Pread64)}
	writing = direction{inSteps(noOffset)(calls.Write), inSteps(3)(calls.Pwrite64)}
)

// oneByOne turns a read or a write of several buffers that might not fit into one for each. Offset is as for [inSteps].
func oneByOne(d direction, offset int) func(kernel.SyscallFn) kernel.SyscallFn {
	const file, buffers, count, flags = 0, 1, 2, 5
	return func(transfer kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if args[count].Uint64() > linux.UIO_MAXIOV || canWait(t, args[file].Int()) {
				return transfer(t, number, args)
			}
			left, err := t.CopyInIovecs(args[buffers].Pointer(), int(args[count].Int()))
			if err != nil || fits(t, uint64(left.NumBytes())) {
				return transfer(t, number, args)
			}
			if (number == unix.SYS_PREADV2 || number == unix.SYS_PWRITEV2) && args[flags].Int() != 0 {
				return 0, nil, linuxerr.EOPNOTSUPP
			}
			one := d.next
			if offset != noOffset && args[offset].Int64() != -1 {
				one = d.at
			}
			var done uintptr
			for ; !left.IsEmpty() && !isKilled(t); left = left.Tail() {
				args[buffers].Value, args[count].Value = uintptr(left.Head().Start), uintptr(left.Head().Length())
				n, control, err := one(t, number, args)
				if err != nil && done == 0 {
					return n, control, err
				}
				done += n
				if err != nil || n < args[count].Value {
					break
				}
				args[3].Value += n // which only the calls at an offset look at
			}
			return done, nil, nil //nolint:nilerr // as Linux does, it leaves the error to the next call
		}
	}
}

// canWait reports whether a descriptor is of a pipe, a socket or the like. Those take little at a time by themselves.
func canWait(t *kernel.Task, fd int32) bool {
	file := t.GetFile(fd)
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	return file.Epollable()
}

func isKilled(t *kernel.Task) bool {
	return t.Interrupted() && t.PendingSignals()&linux.SignalSetOf(linux.SIGKILL) != 0
}

// allocations are the bytes of the whole sandbox. A gigabyte a second is slow enough for the server's measuring.
var allocations = rate.NewLimiter(1<<30, step)

// paced has fallocate take disk, or memory, no faster than a write could.
func paced(fallocate kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		const file, offset, length = 0, 2, 3
		at, end := args[offset].Int64(), args[offset].Int64()+args[length].Int64()
		if at < 0 || end <= at {
			return fallocate(t, number, args)
		}
		at, err := firstMissing(t, args[file].Int(), at, end)
		if err != nil {
			return 0, nil, err
		}
		for ; at < end; at += min(end-at, step) {
			args[offset].Value, args[length].Value = uintptr(at), uintptr(min(end-at, step))
			t.UninterruptibleSleepStart()
			time.Sleep(allocations.ReserveN(time.Now(), int(args[length].Value)).Delay())
			t.UninterruptibleSleepFinish()
			if _, _, err := fallocate(t, number, args); err != nil {
				return 0, nil, err
			}
			if end-at > step && mustLeave(t) {
				return 0, nil, linuxerr.ERESTARTNOINTR
			}
		}
		return 0, nil, nil
	}
}

// mustLeave reports whether a task is to die, or to stop for a freeze or a checkpoint. Other signals can wait.
func mustLeave(t *kernel.Task) bool {
	return isKilled(t) || t.StopRequested() || t.Interrupted() && t.PendingSignals()&^t.SignalMask() == 0
}

// firstMissing returns where to begin allocating a range, so that a call that begins again goes on where it was.
// It refuses a range that certainly does not fit, so that no step fills the disk in vain.
func firstMissing(t *kernel.Task, fd int32, offset, end int64) (int64, error) {
	file := t.GetFile(fd)
	if file == nil {
		return 0, linuxerr.EBADF
	}
	defer file.DecRef(t)
	stat, statErr := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_TYPE | linux.STATX_SIZE | linux.STATX_BLOCKS})
	place := &vfs.PathOperation{Root: file.VirtualDentry(), Start: file.VirtualDentry()}
	disk, diskErr := t.Kernel().VFS().StatFSAt(t, t.Credentials(), place)
	if statErr != nil || diskErr != nil || stat.Mode&linux.S_IFMT != linux.S_IFREG || !file.IsWritable() {
		return offset, nil //nolint:nilerr // the call itself says what is wrong
	}
	const statBlockBytes = 512
	size, taken := int64(stat.Size), int64(stat.Blocks)*statBlockBytes
	blocks := func(bytes int64) uint64 { return uint64(max(bytes, 0) / max(disk.BlockSize, 1)) }
	leastMissing := max(end-max(offset, size), end-offset-taken)
	// A file in memory claims to have no holes, so its length is checked too.
	if disk.Blocks > 0 && (blocks(leastMissing) > disk.BlocksAvailable || blocks(end-offset) > disk.Blocks) {
		return 0, linuxerr.ENOSPC
	}
	if taken >= size && disk.Type != linux.TMPFS_MAGIC {
		return max(offset, min(size, end-1)), nil
	}
	return offset, nil
}
