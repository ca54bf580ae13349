package guest

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guest/wire"
)

const (
	// fastestGrowth is the rate, in bytes a second, at which commands are assumed to be able to take memory.
	fastestGrowth = 4 << 30
	// The time between two checks is what that rate needs to reach the limit, within these bounds.
	minCheckInterval, maxCheckInterval = 10 * time.Millisecond, time.Second
	// While the use stays the same, the lower bound rises to this.
	idleCheckInterval = 200 * time.Millisecond
)

// A memoryLimit does a cgroup's work where there is none: it measures the commands' memory while
// any runs, and kills the largest process when they have too much. A nil one does nothing.
type memoryLimit struct {
	limit   int64
	started chan struct{} // a command has started
	kills   atomic.Int64

	mu   sync.Mutex
	peak int64
}

func newMemoryLimit(limit int64) *memoryLimit {
	m := &memoryLimit{limit: limit, started: make(chan struct{}, 1)}
	go func() {
		for range m.started {
			m.enforceUntilEmpty()
		}
	}()
	return m
}

func (m *memoryLimit) commandStarted() {
	if m == nil {
		return
	}
	select {
	case m.started <- struct{}{}:
	default:
	}
}

func (m *memoryLimit) killCount() int64 {
	if m == nil {
		return 0
	}
	return m.kills.Load()
}

// use measures the memory now.
func (m *memoryLimit) use() *wire.MemoryUse {
	if m == nil {
		return nil
	}
	used, _ := measureMemory(liveProcesses())
	return &wire.MemoryUse{Bytes: used, Peak: m.notePeak(used)}
}

func (m *memoryLimit) notePeak(used int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = max(m.peak, used)
	return m.peak
}

func (m *memoryLimit) enforceUntilEmpty() {
	least, before := minCheckInterval, int64(0)
	timer := time.NewTimer(least)
	defer timer.Stop()
	for due := time.Now().Add(least); ; timer.Reset(time.Until(due)) {
		select {
		case <-m.started:
			least = minCheckInterval
			if soon := time.Now().Add(least); soon.Before(due) {
				due = soon
			}
			continue
		case <-timer.C:
		}
		processes := liveProcesses()
		if len(processes) == 0 {
			return
		}
		began := time.Now()
		used := m.enforce(processes)
		least = min(2*least, idleCheckInterval)
		if used != before {
			least, before = minCheckInterval, used
		}
		untilFull := time.Duration(float64(m.limit-used) / fastestGrowth * float64(time.Second))
		// However much there is to measure, checks take at most a fifth of a processor.
		due = time.Now().Add(max(least, min(untilFull, maxCheckInterval), min(4*time.Since(began), maxCheckInterval)))
	}
}

// enforce kills processes until the rest are within the limit, and returns at least what those use.
func (m *memoryLimit) enforce(processes []processStat) int64 {
	// Resident sizes are cheap to read, but count shared pages once for each process, and files too.
	atMost := sharedMemoryUsed()
	for _, p := range processes {
		atMost += p.residentPages * int64(os.Getpagesize())
	}
	if atMost <= m.notePeak(0) {
		return atMost
	}
	used, shares := measureMemory(processes)
	m.notePeak(min(used, m.limit))
	if used <= m.limit || len(shares) == 0 {
		return used
	}
	largest := slices.MaxFunc(shares, func(a, b memoryShare) int { return cmp.Compare(a.total(), b.total()) }).pid
	m.kills.Add(1) // first, since the command's end reads it
	_ = syscall.Kill(largest, syscall.SIGKILL)
	awaitAll([]int{largest}, time.Now().Add(killPatience))
	return m.enforce(slices.DeleteFunc(processes, func(p processStat) bool { return p.pid == largest }))
}

func liveProcesses() []processStat {
	return slices.DeleteFunc(scanProcesses(), func(p processStat) bool { return p.dead })
}

// A memoryShare is the memory of one process that no file backs, with each shared page divided among its users.
type memoryShare struct {
	pid             int
	private, shared int64
}

func (s memoryShare) total() int64 { return s.private + s.shared }

// measureMemory returns what processes use together with the files of /dev/shm, and the share of each.
func measureMemory(processes []processStat) (used int64, shares []memoryShare) {
	var shared int64
	for _, p := range processes {
		share := readMemoryShare(p.pid)
		used, shared, shares = used+share.private, shared+share.shared, append(shares, share)
	}
	// Mapped files of /dev/shm are in both figures.
	return used + max(shared, sharedMemoryUsed()), shares
}

func readMemoryShare(pid int) memoryShare {
	folder := "/proc/" + strconv.Itoa(pid)
	var owner unix.Stat_t
	var figures []byte
	if unix.Stat(folder, &owner) == nil {
		// Without CAP_SYS_PTRACE, only a process's own user may read this.
		_ = account{uid: int(owner.Uid), gid: int(owner.Gid)}.do(func() (err error) {
			figures, err = os.ReadFile(folder + "/smaps_rollup")
			return err
		})
	}
	kB := func(key string) int64 {
		count, _ := wire.Counter(bytes.ReplaceAll(figures, []byte("\t"), []byte(" ")), key)
		return count << 10
	}
	if len(figures) > 0 {
		return memoryShare{pid: pid, private: kB("Pss_Anon:") + kB("SwapPss:"), shared: kB("Pss_Shmem:")}
	}
	// Nobody may, once the process has changed its user or made itself undumpable.
	figures, _ = os.ReadFile(folder + "/status")
	return memoryShare{pid: pid, private: kB("RssAnon:") + kB("VmSwap:"), shared: kB("RssShmem:")}
}

func sharedMemoryUsed() int64 {
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) != nil {
		return 0
	}
	return int64(shm.Blocks-shm.Bfree) * shm.Bsize
}
