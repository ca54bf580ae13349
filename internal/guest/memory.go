package guest

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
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
	// latest is at least what the last check found, or 0 while no command runs.
	latest atomic.Int64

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
func (m *memoryLimit) use() *guestapi.MemoryUse {
	if m == nil {
		return nil
	}
	used, _ := measureMemory(liveProcesses())
	return &guestapi.MemoryUse{Bytes: used, Peak: m.notePeak(used)}
}

func (m *memoryLimit) notePeak(used int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = max(m.peak, used)
	return m.peak
}

func (m *memoryLimit) enforceUntilEmpty() {
	least := minCheckInterval
	before := int64(0)
	timer := time.NewTimer(least)
	defer timer.Stop()
	defer m.latest.Store(0)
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
		m.latest.Store(used)
		least = min(2*least, idleCheckInterval)
		if used != before {
			least = minCheckInterval
			before = used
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
	if used > m.limit {
		// The figures are not of one moment, so a fork or an exit in between can count pages twice.
		processes = liveProcesses()
		used, shares = measureMemory(processes)
	}
	m.notePeak(min(used, m.limit))
	if used <= m.limit || len(shares) == 0 {
		return used
	}
	largest := slices.MaxFunc(shares, func(a, b memoryShare) int { return cmp.Compare(a.total(), b.total()) }).pid
	m.kills.Add(1) // first, since the command's end reads it
	_ = syscall.Kill(largest, syscall.SIGKILL)
	if !awaitAll([]int{largest}, time.Now().Add(killTimeout)) {
		return used // it is still giving its memory back
	}
	freeIdleSegments()
	return m.enforce(liveProcesses())
}

func liveProcesses() []processStat {
	return slices.DeleteFunc(scanProcesses(), func(p processStat) bool { return p.dead })
}
