package guest

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// clockTick is the unit in which /proc counts processor time.
	clockTick = 10 * time.Millisecond
	// A lease has this many looks at the processor time, within the bounds.
	looksPerLease                    = 10
	minLookInterval, maxLookInterval = 100 * time.Millisecond, time.Minute
	// busyShare is one in how many parts of a processor counts as work. An idle server takes less.
	busyShare = 100
)

// An activity knows when commands last worked: when one printed, or they kept a processor busy.
type activity struct {
	processes *table
	workedAt  atomic.Int64

	mu       sync.Mutex
	timer    *time.Timer
	interval time.Duration // 0 while no work counts
	used     time.Duration // at the last look
}

func (a *activity) note() { a.workedAt.Store(time.Now().UnixNano()) }

func (a *activity) lastWork() time.Time { return time.Unix(0, a.workedAt.Load()) }

// watch looks at the processor time often enough for a lease of some length, or with 0 stops that.
func (a *activity) watch(length time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.interval
	a.interval = min(length, max(min(length/looksPerLease, maxLookInterval), minLookInterval))
	switch {
	case a.interval == before || a.interval == 0:
	case a.timer == nil:
		a.timer = time.AfterFunc(a.interval, a.look)
	default:
		a.timer.Reset(a.interval)
	}
}

func (a *activity) look() {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped) // which cannot fail
	used := time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())
	// Without any, what was used belongs to calls that have renewed the lease themselves.
	hasChildren := a.processes.hasChildren()
	if hasChildren {
		for _, p := range readProcesses() {
			used += time.Duration(p.ticks) * clockTick
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if hasChildren && used-a.used > max(a.interval/busyShare, 2*clockTick) {
		a.note()
	}
	a.used = used
	if a.interval > 0 {
		a.timer.Reset(a.interval)
	}
}

func (t *table) hasChildren() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.childless != nil
}

func (g *guest) describeActivity(withPorts bool) *guestapi.Activity {
	return &guestapi.Activity{
		WorkedAt: g.activity.lastWork(), Listens: withPorts && g.sockets.othersListen(), Leftovers: g.leftovers(),
	}
}

// leftovers names the programs that run on without their commands.
func (g *guest) leftovers() (names []string) {
	t := g.processes
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range scanProcesses() {
		name := g.secrets.set.Load().Mask(p.name)
		_, isCommand := t.exits[p.pid]
		if p.parent == 1 && !isCommand && !p.dead && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names[:min(len(names), guestapi.MaxLeftovers)]
}

// othersListen reports whether any TCP port is open that is not one of the kept sockets.
func (s *sockets) othersListen() bool {
	own := s.inodes()
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		content, _ := os.ReadFile(table) // there may be no IPv6
		for line := range bytes.Lines(content) {
			const state, inode, listening = 3, 9, "0A"
			fields := strings.Fields(string(line))
			if len(fields) > inode && fields[state] == listening && !own[fields[inode]] {
				return true
			}
		}
	}
	return false
}
