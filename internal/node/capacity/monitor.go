// Package capacity keeps the host from running out: it holds new work back below
// a floor of free disk or memory, and measures the folders that have no hard limit.
//
// Run a [Monitor], and have it [Monitor.Watch] each such folder.
package capacity

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/procfs"
)

const (
	// The kernel sends no event as a disk fills, so the monitor polls: more often as free space nears the floor.
	minInterval, interval = 20 * time.Millisecond, 200 * time.Millisecond
	// fastestFill is the bytes a second at which a disk is assumed to fill.
	fastestFill = 4 << 30
)

// Floors are the bytes that the host keeps free.
type Floors struct{ Disk, Memory int64 }

// A Monitor watches one host. It is safe for concurrent use.
type Monitor struct {
	Floors
	// Folder is on the disk that holds all that sandboxes write.
	Folder  string
	Cgroups *cgroup.Tree
	// Hold is told why new work must wait, at each look for as long as it must, and then nil.
	Hold func(cause *api.Error)

	shortage, diskShortage atomic.Pointer[api.Error]

	// These are Look's alone.
	written    map[Sandbox]int64 // by each sandbox, when the disk became critical
	free       int64             // at the last look
	hasReserve bool

	mu         sync.Mutex
	used       int64 // of the disk, at the last look
	growth     int64 // all that the disk has gained between looks
	pressure   pressure
	changedAt  time.Time
	reviewedAt time.Time
	behind     bool // the last review left a walk that was due
	gauges     map[string]*gauge
	bySandbox  map[Sandbox][]*gauge
	views      map[Sandbox][]view
	walks      int // in progress
}

// Shortage returns why no new sandbox may start, or nil.
func (m *Monitor) Shortage() *api.Error { return m.shortage.Load() }

// Run looks at the host again and again, until ctx ends. Call [Monitor.Look] first.
func (m *Monitor) Run(ctx context.Context) {
	for {
		untilFloor := time.Duration(min(float64(m.free-m.Disk)/fastestFill, 1) * float64(time.Second))
		select {
		case <-time.After(min(max(untilFloor, minInterval), interval)):
			m.Look()
		case <-ctx.Done():
			return
		}
	}
}

// Look brings the shortage up to date, and measures the folders that are due.
func (m *Monitor) Look() {
	space, err := disk.SpaceAt(m.Folder)
	if err != nil {
		return // and the last result stands
	}
	shortage := below("disk", space.Free, m.Disk)
	m.diskShortage.Store(shortage)
	if shortage == nil {
		shortage = below("memory", m.freeMemory(), m.Memory)
	}
	m.setShortage(shortage)
	pressure := m.pressureOn(space)
	m.review(space.Used, pressure)
	m.haltWriters(pressure == critical, space.Free < m.free)
	m.keepReserve(space)
	m.free = space.Free
}

func (m *Monitor) setShortage(shortage *api.Error) {
	before := m.shortage.Swap(shortage)
	if before == nil && shortage == nil {
		return
	}
	m.Hold(shortage)
	if before == nil {
		slog.Warn("new work must wait", "because", shortage.Message)
	} else if shortage == nil {
		slog.Info("there is room for new work again")
	}
}

// A pressure says how short of room the disk is.
type pressure int

const (
	ample    pressure = iota
	low               // below the floor, so new work waits
	critical          // below half of it, so commands that write are killed
)

func (m *Monitor) pressureOn(space disk.Space) pressure {
	switch {
	case space.Free < m.Disk/2:
		return critical
	case space.Free < m.Disk:
		return low
	}
	return ample
}

var errFull = &api.Error{
	Code:       api.Unavailable,
	Message:    "the server's disk is full; try again once its operator has made room",
	RetryAfter: 10,
}

// CheckNotFull returns an error if the disk has no room even for a record.
func (m *Monitor) CheckNotFull() error { return m.refuseIf(disk.Space.Full) }

// CheckHealth returns an error if the disk is too full for commands to run.
func (m *Monitor) CheckHealth() error {
	return m.refuseIf(func(space disk.Space) bool { return space.Full() || m.pressureOn(space) == critical })
}

func (m *Monitor) refuseIf(full func(disk.Space) bool) error {
	space, err := disk.SpaceAt(m.Folder)
	if err == nil && full(space) {
		return errFull
	}
	return err
}

// AdmitBytes refuses to write so many bytes if the disk would then be below its floor.
func (m *Monitor) AdmitBytes(bytes int64) error {
	if shortage := m.diskShortage.Load(); shortage != nil {
		return shortage
	}
	if bytes <= slack {
		return nil // the next look is soon enough
	}
	space, err := disk.SpaceAt(m.Folder)
	if err == nil && space.Free-bytes < m.Disk {
		return api.Errorf(api.Unavailable,
			"that would leave the server's machine less free disk than its floor of %s (--min-free-disk); "+
				"try again when some has been freed", humanize.IBytes(uint64(m.Disk)))
	}
	return err
}

// CanSpareVolume reports whether the free disk above the floor would still be at least what all volumes have reserved.
// So empty volumes cannot bring it to its floor, and hold up every project.
func (m *Monitor) CanSpareVolume(bytes int64) bool {
	space, err := disk.SpaceAt(m.Folder)
	m.mu.Lock()
	defer m.mu.Unlock()
	reserved := bytes
	for _, g := range m.gauges {
		if g.Hard && slices.ContainsFunc(slices.Collect(maps.Keys(g.sandboxes)), Sandbox.Alive) {
			reserved += g.Bytes()
		}
	}
	return err == nil && space.Free-bytes-m.Disk >= reserved
}

func below(what string, free, floor int64) *api.Error {
	if free >= floor {
		return nil
	}
	refusal := api.Errorf(api.Unavailable,
		"the server's machine has %s of %s free, below its floor of %s (--min-free-%[2]s); "+
			"try again when some has been freed",
		humanize.IBytes(uint64(max(free, 0))), what, humanize.IBytes(uint64(floor)))
	refusal.RetryAfter = 10
	return refusal
}

func (m *Monitor) freeMemory() int64 {
	free := memoryInfo("MemAvailable:")
	if left, limited := m.Cgroups.MemoryLeft(); limited {
		return min(free, left)
	}
	return free
}

// TotalMemory returns the machine's memory in bytes.
func TotalMemory() int64 { return memoryInfo("MemTotal:") }

func memoryInfo(key string) int64 {
	info, _ := os.ReadFile("/proc/meminfo")
	kilobytes, found := procfs.Counter(info, key)
	if !found {
		return math.MaxInt64 // and no floor holds anything back
	}
	return kilobytes << 10
}
