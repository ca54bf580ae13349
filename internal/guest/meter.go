package guest

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/internal/procfs"
)

// While commands run, the meter's interval doubles from the first of these to the second, until their use changes.
const minMeterInterval, maxMeterInterval = 250 * time.Millisecond, 4 * time.Second

// A memoryMeter writes the files from which commands read how much of the sandbox's memory is in use.
// A nil one does nothing.
type memoryMeter struct {
	total     int64
	processes *table
	// The use comes from a cgroup's usage and stat, or else from measured.
	usage, stat *os.File
	measured    *memoryLimit
	info, shown *os.File

	used atomic.Int64

	mu       sync.Mutex
	timer    *time.Timer
	interval time.Duration
}

func newMemoryMeter(total int64, processes *table) *memoryMeter {
	m := &memoryMeter{total: total, processes: processes}
	m.timer = time.AfterFunc(time.Hour, m.tick)
	m.timer.Stop()
	return m
}

// refresh brings the files up to date, for a command that is about to start.
func (m *memoryMeter) refresh() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.update()
}

// commandStarted keeps the files up to date for as long as any process lives.
func (m *memoryMeter) commandStarted() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interval = minMeterInterval
	m.timer.Reset(m.interval)
}

func (m *memoryMeter) tick() {
	running := m.processes.hasChildren()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.update() {
		m.interval = minMeterInterval
	} else {
		m.interval = min(2*m.interval, maxMeterInterval)
	}
	if running {
		m.timer.Reset(m.interval)
	}
}

// update reports whether the use has changed, in whole MiB. The caller holds mu.
func (m *memoryMeter) update() bool {
	const mib = 1 << 20
	used := min(max(m.measure(), 0)/mib*mib, m.total)
	if used == m.used.Load() {
		return false
	}
	m.show(used)
	return true
}

func (m *memoryMeter) measure() int64 {
	if m.measured != nil {
		return max(m.measured.latest.Load(), sharedMemoryUsed())
	}
	var stat [4096]byte
	n, _ := m.stat.ReadAt(stat[:], 0) // a nil file has nothing
	inactive, _ := procfs.Counter(stat[:n], "inactive_file")
	active, _ := procfs.Counter(stat[:n], "active_file")
	return counter(m.usage, "") - inactive - active
}

// unmeasuredFigures are the lines of /proc/meminfo that programs expect, and that say nothing of a sandbox.
var unmeasuredFigures = []string{
	"Buffers", "Cached", "SwapCached", "Inactive", "SwapTotal", "SwapFree", "Dirty", "Writeback", "Mapped",
	"Shmem", "Slab", "SReclaimable", "SUnreclaim",
}

func (m *memoryMeter) show(used int64) {
	m.used.Store(used)
	var info []byte
	add := func(name string, size int64) { info = fmt.Appendf(info, "%-15s%9d kB\n", name+":", size>>10) }
	add("MemTotal", m.total)
	add("MemFree", m.total-used)
	add("MemAvailable", m.total-used)
	add("Active", used)
	add("AnonPages", used)
	add("CommitLimit", m.total)
	add("Committed_AS", used)
	for _, name := range unmeasuredFigures {
		add(name, 0)
	}
	rewrite(m.info, info)
	rewrite(m.shown, append(strconv.AppendInt(nil, used, 10), '\n'))
}

// rewrite changes a file in place. No reader finds it empty, or with the end of a longer content.
func rewrite(file *os.File, content []byte) {
	old, err := file.Stat()
	if err != nil {
		return // the sandbox has no such file
	}
	padding := bytes.Repeat([]byte{'\n'}, max(int(old.Size())-len(content), 0))
	if _, err := file.WriteAt(append(content, padding...), 0); err == nil && len(padding) > 0 {
		_ = file.Truncate(int64(len(content))) // blank lines do no harm
	}
}
