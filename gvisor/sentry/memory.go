package sentry

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
	"unsafe"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/marshal/primitive"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/usage"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// fastestGrowth is the rate, in bytes a second, at which one processor is assumed to be able to take memory.
	fastestGrowth = 2 << 30
	// The time between two checks is what that rate needs to reach the limit, within these bounds.
	minCheckInterval, maxCheckInterval = 2 * time.Millisecond, time.Second
	// While the use stays the same, the lower bound rises to this.
	idleCheckInterval = 25 * time.Millisecond

	// After a kill, memory has this long to come back, unless the use grows by overshoot meanwhile.
	releaseTimeout, overshoot = 15 * time.Second, 32 << 20
	// No more is coming back after so long without a change. The shorter time is for a kill that cannot be enough.
	slowRelease, quickRelease = 3 * time.Second, 100 * time.Millisecond
)

// memoryInUse counts all that programs have written to: their own pages, shared ones, and files in memory.
// It adds what they make the kernel hold.
func memoryInUse(k *kernel.Kernel) int64 {
	used, _ := k.MemoryFile().TotalUsage() // which only looks at a file that is open
	return int64(used) + heldByKernel()
}

// heldByKernel returns what the kernel has beyond its own needs, such as the buffers of very many pipes or sockets.
// That includes garbage, until [debug.FreeOSMemory].
func heldByKernel() int64 {
	const ownNeeds = 128 << 20
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return max(0, int64(samples[0].Value.Uint64()-samples[1].Value.Uint64())-ownNeeds)
}

// memoryNeeded is [memoryInUse] without the kernel's garbage, where that decides whether the limit is kept.
func (w *watch) memoryNeeded() int64 {
	used := memoryInUse(w.guest.Kernel())
	if used > w.limit && used-heldByKernel() <= w.limit {
		debug.FreeOSMemory()
		return memoryInUse(w.guest.Kernel())
	}
	return used
}

// withMemoryLimit adds [guestapi.PrctlLimitMemory]. The limit of the host's cgroup would end the whole sandbox,
// and a guest that measured from outside the kernel would be too slow when it is busy.
//
// The call keeps nothing in the kernel, so a sandbox that is restored simply makes it again.
func withMemoryLimit(prctl kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if args[0].Int() != guestapi.PrctlLimitMemory || t.ThreadGroup() != t.Kernel().GlobalInit() {
			return prctl(t, number, args)
		}
		w := &watch{guest: t, limit: int64(usage.MaximumTotalMemoryBytes), report: args[1].Pointer()}
		return 0, nil, linuxerr.ConvertIntr(w.run(), linuxerr.ERESTARTNOINTR)
	}
}

// A watch is one such call.
type watch struct {
	guest  *kernel.Task
	limit  int64
	report hostarch.Addr // of a guestapi.MemoryWatch
}

func (w *watch) run() error {
	k := w.guest.Kernel()
	least, before := minCheckInterval, int64(0)
	for len(k.RootPIDNamespace().ThreadGroups()) > 1 {
		used := w.memoryNeeded()
		least = min(2*least, idleCheckInterval)
		if used != before {
			least, before = minCheckInterval, used
			w.update(unsafe.Offsetof(guestapi.MemoryWatch{}.PeakBytes), func(peak int64) int64 {
				return max(peak, min(used, w.limit))
			})
		}
		if used > w.limit {
			w.killLargest(used)
			freeIdleSegments(w.guest)
		}
		untilFull := time.Duration(float64(w.limit-used) / fastestGrowth / float64(k.ApplicationCores()) * 1e9)
		if err := w.sleep(max(least, min(untilFull, maxCheckInterval))); err != nil {
			return err
		}
	}
	return nil
}

func (w *watch) update(field uintptr, change func(int64) int64) {
	var value int64
	at := w.report + hostarch.Addr(field)
	if _, err := primitive.CopyInt64In(w.guest, at, &value); err == nil {
		_, _ = primitive.CopyInt64Out(w.guest, at, change(value)) // the guest has given its own address
	}
}

// sleep fails if the task is wanted for something else, such as a signal or a checkpoint.
func (w *watch) sleep(length time.Duration) error {
	_, err := w.guest.BlockWithTimeout(nil, true, length)
	if linuxerr.Equals(linuxerr.ETIMEDOUT, err) {
		return nil
	}
	return err
}

// killLargest returns when the kill has had its effect, or cannot be enough.
func (w *watch) killLargest(used int64) {
	victim := w.largest()
	if victim == nil {
		return
	}
	size := int64(residentBytes(victim))
	w.update(unsafe.Offsetof(guestapi.MemoryWatch{}.Kills), func(kills int64) int64 { return kills + 1 })
	_ = victim.SendSignal(kernel.SignalInfoPriv(linux.SIGKILL)) // it may have ended
	// A signal for the guest must not cut this short, or the next call would kill another process.
	w.guest.UninterruptibleSleepStart()
	defer w.guest.UninterruptibleSleepFinish()
	least, most, gaveBack := used, size, false
	for began, changedAt := time.Now(), time.Now(); time.Since(began) < releaseTimeout; time.Sleep(minCheckInterval) {
		now, left := w.memoryNeeded(), int64(residentBytes(victim))
		most = max(most, left) // it takes more until it notices, which is no other process's growth
		if victim.Count() > 1 || left > 0 || now < least {
			changedAt, gaveBack, least = time.Now(), gaveBack || now < least, min(least, now)
		}
		// On a busy host the memory comes back slowly, and the next kill would hit a bystander.
		settled := slowRelease
		if gaveBack && used-size > w.limit {
			settled = quickRelease
		}
		if now <= w.limit || now > least+overshoot+most-size || time.Since(changedAt) > settled {
			return
		}
	}
}

func (w *watch) largest() (largest *kernel.ThreadGroup) {
	var most uint64
	for _, process := range w.guest.Kernel().RootPIDNamespace().ThreadGroups() {
		// A child of the guest's that has yet to call exec shares the guest's memory.
		if size := residentBytes(process); size > most && !w.sharesGuestMemory(process) {
			largest, most = process, size
		}
	}
	return largest
}

func (w *watch) sharesGuestMemory(process *kernel.ThreadGroup) (shares bool) {
	process.Leader().WithMuLocked(func(t *kernel.Task) { shares = t.MemoryManager() == w.guest.MemoryManager() })
	return shares
}

// residentBytes looks at every thread, since the first may have exited.
func residentBytes(process *kernel.ThreadGroup) (size uint64) {
	var threads []*kernel.Task
	process.ForEachTask(func(t *kernel.Task) bool {
		threads = append(threads, t)
		return true
	})
	for _, thread := range threads {
		thread.WithMuLocked(func(t *kernel.Task) {
			if memory := t.MemoryManager(); memory != nil {
				size = max(size, memory.ResidentSetSize())
			}
		})
	}
	return size
}

// withoutCachedFiles has the guest's sysinfo count memory as the limit does. gVisor adds the host's cache of mapped
// files, which other programs subtract themselves.
func withoutCachedFiles(sysinfo kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if _, _, err := sysinfo(t, number, args); err != nil || t.ThreadGroup() != t.Kernel().GlobalInit() {
			return 0, nil, err
		}
		var info linux.Sysinfo
		if _, err := info.CopyIn(t, args[0].Pointer()); err != nil {
			return 0, nil, err
		}
		info.FreeRAM = info.TotalRAM - min(uint64(memoryInUse(t.Kernel())), info.TotalRAM)
		_, err := info.CopyOut(t, args[0].Pointer())
		return 0, nil, err
	}
}
