package lease

import (
	"maps"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

const processPrefix = "prc_"

// maxRunning bounds the commands of one sandbox, each of which costs the server a descriptor.
const maxRunning = 1024

// A processTable has a lease's processes until their ends are on record. Its lock is never held while anything waits.
type processTable struct {
	mu   sync.Mutex
	byID map[string]tracked
}

type tracked struct {
	*process.Process
	record store.Process
}

// track returns the process of a record, which is in the lease's table from now on.
func (l *lease) track(record store.Process, fleeting bool) (*process.Process, error) {
	t := &l.processes
	t.mu.Lock()
	defer t.mu.Unlock()
	// An end is marked before it reads the table. So either it finds this process, or this finds the mark.
	if sandbox := l.Record(); !isLive(sandbox) {
		return nil, notRunningError(sandbox)
	}
	if len(t.byID) >= maxRunning {
		return nil, api.Errorf(api.QuotaExceeded,
			"the sandbox runs the %d commands that it may run at once; kill some", maxRunning)
	}
	return l.addLocked(record, fleeting), nil
}

// add is [lease.track] for a process that is there already, and so cannot be refused.
func (l *lease) add(record store.Process) *process.Process {
	l.processes.mu.Lock()
	defer l.processes.mu.Unlock()
	return l.addLocked(record, false)
}

func (l *lease) addLocked(record store.Process, fleeting bool) *process.Process {
	t := &l.processes
	p := l.service.Logs.New(record.ID, func(ending outlog.Ending) { l.processEnded(record, ending, fleeting) })
	p.Blocked = func() []string { return l.sandbox().Link.BlockedSince(record.StartedAt) }
	if t.byID == nil {
		t.byID = map[string]tracked{}
	}
	t.byID[record.ID] = tracked{p, record}
	return p
}

func (l *lease) processEnded(record store.Process, ending outlog.Ending, fleeting bool) {
	p := l.processes.get(record.ID)
	if p == nil {
		return // it never started
	}
	l.sandbox().Link.Settle()
	if fleeting {
		l.service.recordEnd(l.project, record, p, ending, store.ProcessForgotten, func() {
			l.processes.remove(record.ID)
			p.DropLog()
		})
		return
	}
	if sandbox := l.Record(); ending.Reason == api.ReasonLost && sandbox.Lasts() && !sandbox.OnDisk {
		go l.noteLoss(record) // whoever holds mu may be waiting for this end
	}
	l.service.recordEnd(l.project, record, p, ending, store.ProcessEnd, func() { l.processes.remove(record.ID) })
}

// recordEnd stores the end of a process soon, and then calls recorded. The log has it too, so no reply needs to wait.
func (s *Service) recordEnd(
	project string, record store.Process, p *process.Process, ending outlog.Ending,
	write func(store.Process, ...api.Event) store.Write, recorded func(),
) {
	prepare := func() store.Write {
		record.Ending = store.Ending(p.Result(ending))
		return write(record, s.endEvent(project, record))
	}
	s.Store.Defer(prepare, recorded)
}

func (s *Service) endEvent(project string, r store.Process) api.Event {
	event := api.Event{ProjectID: project, TokenID: r.CreatedBy, SandboxID: r.Sandbox, ProcessID: r.ID, Command: r.Cmd}
	return s.Audit.Ended(event, r.Ending)
}

// get returns nil for a process that is not in the table.
func (t *processTable) get(id string) *process.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id].Process
}

func (t *processTable) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, id)
}

func (t *processTable) all() []tracked {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byID))
}

func (t *processTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// endOf returns a channel that is closed at the end of a process, or nil if that is past.
func (t *processTable) endOf(id string) <-chan struct{} {
	if p := t.get(id); p != nil {
		return p.Done()
	}
	return nil
}
