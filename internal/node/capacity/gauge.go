package capacity

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

const (
	maxWalks = 2
	// restFactor keeps a large folder from being walked for more than a fifth of the time.
	restFactor = 4
	// While the disk changes, every folder is measured anyway, since deleting elsewhere can hide
	// growth. These rounds take about a hundredth of the time, within the bounds.
	routineFactor          = 100
	minRoutine, maxRoutine = time.Second, time.Minute
	// slack is the growth that does not count, so that a command can delete files and write a note.
	slack = 1 << 20
)

// A Sandbox is what the monitor needs of one.
type Sandbox interface {
	Alive() bool
	// Adopted reports whether an earlier server started it, so that its folders may be full already.
	Adopted() bool
	// WorkDir returns the folder that its /work is, or leads to.
	WorkDir() string
	// Halt returns when its processes have been killed for a limit.
	Halt(api.Limit)
	// Written returns the bytes that it has written to any disk.
	Written() int64
	// Unlinked returns, by inode, the disk of the deleted files that it has open below a folder, but for some.
	Unlinked(below string, except []string) map[uint64]int64
	// ShowsUploads reports whether those include the files of its uploads in progress.
	ShowsUploads() bool
}

// An Area is a folder that sandboxes write to.
type Area struct {
	Folder string
	// Limit names its limit, and Bytes returns that as it is now.
	Limit api.Limit
	Bytes func() int64
	// Hard says that the kernel enforces the limit, and the folder only takes the host's disk.
	Hard bool
	// Lasting says that it outlives its sandboxes, and so may be full from the start.
	Lasting bool
}

// A gauge is what is known of an area. The monitor's lock guards it.
type gauge struct {
	Area
	sandboxes map[Sandbox]bool
	usedAt    time.Time // when it last had one

	used int64
	// mark is the use at which it was first found past its limit, or 0.
	mark       int64
	growth     int64 // the monitor's, when the last walk began
	measuredAt time.Time
	pressure   pressure      // on the disk, at the last walk
	took       time.Duration // of the last walk
	walking    chan struct{} // closed when the walk in progress ends

	// writes counts the calls that are changing files, and written says that one has since the last walk began.
	writes   int
	written  bool
	excused  bool
	arriving atomic.Int64 // the bytes of uploads in progress
}

func (g *gauge) rested() bool {
	return g.walking == nil && time.Since(g.measuredAt) >= restFactor*g.took
}

// Watch has a sandbox's commands killed whenever an area that it writes to grows past its limit.
// The sandbox sees the area at the path inside.
func (m *Monitor) Watch(s Sandbox, inside string, area Area) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gauges == nil {
		m.gauges = map[string]*gauge{}
		m.bySandbox = map[Sandbox][]*gauge{}
		m.views = map[Sandbox][]view{}
	}
	g := m.gauges[area.Folder]
	if g == nil {
		g = &gauge{Area: area, sandboxes: map[Sandbox]bool{}, growth: m.growth, pressure: m.pressure}
		if !s.Adopted() && (!area.Lasting || disk.Empty(area.Folder)) {
			g.measuredAt = time.Now()
		} else if m.walks < maxWalks {
			m.startWalk(g) // at once, or what the first command writes would pass for what was there
		}
		m.gauges[area.Folder] = g
	}
	if !g.sandboxes[s] {
		g.sandboxes[s] = true
		m.bySandbox[s] = append(m.bySandbox[s], g)
	}
	m.addView(s, inside, g)
}

// review starts the walks that are due. The disk's own growth says which can be past their limits,
// so while the disk is still, most reviews are left out.
func (m *Monitor) review(used int64, pressure pressure) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pressure = pressure
	now := time.Now()
	if used != m.used {
		m.growth += max(used-m.used, 0)
		m.used = used
		m.changedAt = now
	} else if !m.behind && now.Sub(m.reviewedAt) < minRoutine {
		return
	}
	m.behind = false
	m.reviewedAt = now
	for folder, g := range m.gauges {
		for s := range g.sandboxes {
			g.usedAt = now
			if !s.Alive() {
				delete(g.sandboxes, s)
				delete(m.bySandbox, s)
				delete(m.views, s)
			}
		}
		grown := m.growth - g.growth
		age := now.Sub(g.measuredAt)
		round := routineFactor * time.Duration(len(m.gauges)) * max(g.took, time.Millisecond)
		routine := min(max(round, minRoutine), maxRoutine)
		due := g.measuredAt.IsZero() || pressure != ample && grown > 0 ||
			!g.Hard && (grown > max(g.Bytes()-g.used, slack) ||
				age > routine && m.changedAt.After(g.measuredAt.Add(-g.took)))
		switch {
		case len(g.sandboxes) == 0 && (!g.Lasting || g.mark == 0 && now.Sub(g.usedAt) > maxRoutine):
			delete(m.gauges, folder)
		case due && g.rested() && m.walks < maxWalks:
			m.startWalk(g)
		case due:
			m.behind = true
		}
	}
}

// startWalk measures an area in the background. The caller holds mu.
func (m *Monitor) startWalk(g *gauge) {
	m.walks++
	g.walking = make(chan struct{})
	g.growth = m.growth
	users := m.usersOf(g)
	pressure := m.pressure
	written := g.written
	g.written = false
	go func() {
		began := time.Now()
		used, measured := g.measure(users)
		took := time.Since(began)
		m.mu.Lock()
		defer m.mu.Unlock()
		if measured {
			g.excuse(used, written || g.written || g.writes > 0)
			// Growth since a walk from when there was ample room may be old, and the disk filled by another.
			m.enforce(g, used, pressure == critical && g.pressure != ample)
		}
		g.measuredAt = time.Now()
		g.took = took
		g.pressure = pressure
		close(g.walking)
		g.walking = nil
		m.walks--
	}()
}

// unlinked returns the disk of deleted files that are open, but for uploads, which are bounded as they arrive.
func (g *gauge) unlinked(users []user) (total int64) {
	arriving := g.arriving.Load()
	files := map[uint64]int64{}
	for _, u := range users {
		maps.Copy(files, u.sandbox.Unlinked(u.inside, u.others))
	}
	for _, bytes := range files {
		total += bytes
	}
	if slices.ContainsFunc(users, func(u user) bool { return u.sandbox.ShowsUploads() }) {
		total -= max(arriving, g.arriving.Load())
	}
	return max(total, 0)
}

func (g *gauge) measure(users []user) (used int64, measured bool) {
	used, err := disk.Measure(g.Folder)
	if !g.Hard {
		used += g.unlinked(users)
	}
	if errors.Is(err, disk.ErrTooDeep) {
		return used + g.Bytes(), true // what cannot be seen could be anything
	} else if err != nil {
		slog.Error("cannot measure a folder", "error", err)
	}
	return used, err == nil
}

// enforce ends the commands that a measurement tells against. The caller holds mu, which is let go meanwhile.
func (m *Monitor) enforce(g *gauge, used int64, mustNotGrow bool) {
	wasWithin := g.mark == 0
	limit := g.settle(used, mustNotGrow)
	if limit == "" {
		return
	}
	var halts sync.WaitGroup
	for s := range g.sandboxes {
		halts.Go(func() { s.Halt(limit) })
	}
	m.mu.Unlock()
	halts.Wait()
	// They wrote on until they were ended, which must not count against the next command.
	used, measured := g.measure(nil)
	m.mu.Lock()
	if measured {
		if wasWithin {
			g.mark = 0
		}
		g.settle(used, false)
	}
}

// excuse keeps growth past an area's limit from counting against its commands while API calls are the writers.
// New calls are refused once the area is past its limit, so the exemption is short.
func (g *gauge) excuse(used int64, byCalls bool) {
	g.excused = byCalls && !g.Hard && used > g.Bytes() && (g.mark == 0 || g.excused)
	if g.excused {
		g.used, g.mark = used, used
	}
}

// settle takes a measurement, and returns the limit for which the area's commands must end, if any.
func (g *gauge) settle(used int64, mustNotGrow bool) api.Limit {
	over := !g.Hard && used > g.Bytes()
	grew := !g.measuredAt.IsZero() && (used > g.used+slack || over && g.mark == 0)
	if !over {
		g.mark = 0
	} else if g.mark == 0 {
		g.mark = used
	}
	g.used = used
	switch {
	case grew && over:
		return g.Limit
	case grew && mustNotGrow:
		return api.LimitHostDisk
	}
	return ""
}

// refresh measures an area again unless it is resting, and waits a little for the result. The caller holds mu.
func (m *Monitor) refresh(g *gauge) {
	if g.rested() {
		m.startWalk(g)
	}
	if walking := g.walking; walking != nil {
		m.mu.Unlock()
		defer m.mu.Lock()
		select {
		case <-walking:
		case <-time.After(interval):
		}
	}
}

// Used returns the bytes in a watched folder, or nil if it is not watched.
func (m *Monitor) Used(folder string) *int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.gauges[folder]
	if g == nil {
		return nil
	}
	return new(g.used)
}

// Refresh measures a watched folder again, unless that was done a moment ago or takes long.
func (m *Monitor) Refresh(folder string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.gauges[folder]; g != nil {
		m.refresh(g)
	}
}

// Admit refuses a new command where an area has kept growing past its limit, as
// short commands can make it do. Up to then, one may run in order to delete files.
func (m *Monitor) Admit(s Sandbox) error { return m.check(s, (*gauge).beyondHelp) }

func (g *gauge) beyondHelp() bool { return g.mark > 0 && g.used > g.mark+g.Bytes()/10+slack }

// AdmitWrite refuses to write a file where there is no room.
func (m *Monitor) AdmitWrite(s Sandbox) error {
	if shortage := m.diskShortage.Load(); shortage != nil {
		return shortage
	}
	return m.check(s, func(g *gauge) bool { return g.mark > 0 && g.used > g.Bytes() })
}

func (m *Monitor) check(s Sandbox, full func(*gauge) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range slices.Clone(m.bySandbox[s]) {
		if g.mark > 0 {
			m.refresh(g) // files may have been deleted, which the disk's growth does not show
		}
		if full(g) {
			return g.refusal()
		}
	}
	return nil
}

func (g *gauge) refusal() error {
	remedy := "delete files, or "
	if g.beyondHelp() {
		remedy = "it has grown on, so no command may run in it any more: "
	}
	if g.Lasting {
		return api.Errorf(api.QuotaExceeded,
			`the workspace holds %d MiB, past its limit of %d; %sdelete the workspace. `+
				`An operator can raise the limit with "sublet project limits --max-workspace-mb"`,
			g.used>>20, g.Bytes()>>20, remedy)
	}
	return api.Errorf(api.QuotaExceeded,
		"the sandbox's files take %d MiB, past its disk_mb of %d; %screate a sandbox with more",
		g.used>>20, g.Bytes()>>20, remedy)
}
