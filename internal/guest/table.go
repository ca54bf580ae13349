package guest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// table is the one place where children are spawned and reaped.
type table struct {
	spawner *spawner

	// mu is held from fork until the child is in exits, so that the reaper
	// cannot meet a command that it does not know yet.
	mu        sync.Mutex
	spawned   *sync.Cond
	spawns    int
	exits     map[int]chan<- syscall.WaitStatus
	childless chan struct{} // closed when no child is left; nil while none is
	running   map[string]*process
	used      bool // a listed command has run
	closed    bool
	freezer   freezer
	thawed    *sync.Cond // told of every change of the freezer
}

func newTable(s *spawner) *table {
	t := &table{spawner: s, exits: map[int]chan<- syscall.WaitStatus{}, running: map[string]*process{}}
	t.spawned = sync.NewCond(&t.mu)
	t.thawed = sync.NewCond(&t.mu)
	go t.reap()
	return t
}

var errShutDown = api.Errorf(api.SandboxEnded, "the sandbox has ended; create a new one")

// spawn starts c as the process p.
func (t *table) spawn(p *process, c *command, files []uintptr) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.pid, err = t.fork(c, files, p.exited); err == nil {
		t.running[p.id] = p
		t.used = true
	}
	return err
}

// enlist adds a command that has no Linux process of its own.
func (t *table) enlist(p *process) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.awaitThawed(false)
	if err == nil {
		t.running[p.id] = p
	}
	return err
}

// spawnUnlisted starts a command that only its caller knows of.
func (t *table) spawnUnlisted(c *command, files []uintptr, exited chan<- syscall.WaitStatus) (pid int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fork(c, files, exited)
}

// awaitThawed returns once a snapshot in progress is through. The caller holds mu.
func (t *table) awaitThawed(waitsForResume bool) error {
	for !t.closed && !t.freezer.frozenAt.IsZero() {
		if t.freezer.paused && !waitsForResume {
			return errPaused
		}
		t.thawed.Wait()
	}
	if t.closed {
		return errShutDown
	}
	return nil
}

// fork starts c. The caller holds mu.
func (t *table) fork(c *command, files []uintptr, exited chan<- syscall.WaitStatus) (int, error) {
	if err := t.awaitThawed(c.waitsForResume); err != nil {
		return 0, err
	}
	pid, err := t.spawner.forkExec(c, files)
	if err != nil {
		return 0, err
	}
	t.exits[pid] = exited
	if t.childless == nil {
		t.childless = make(chan struct{})
	}
	t.spawns++
	t.spawned.Signal()
	return pid, nil
}

// reap collects commands and the orphans that fall to PID 1.
func (t *table) reap() {
	for seen := 0; ; {
		pid, status, errno := waitForChild()
		t.mu.Lock()
		if exit, ok := t.exits[pid]; ok && (status.Exited() || status.Signaled()) {
			delete(t.exits, pid)
			exit <- status
		}
		if errno == syscall.ECHILD {
			t.awaitSpawn(seen)
		}
		seen = t.spawns
		t.mu.Unlock()
	}
}

// awaitSpawn waits, with mu held, for a spawn after the first seen ones.
func (t *table) awaitSpawn(seen int) {
	if t.spawns == seen && t.childless != nil {
		close(t.childless)
		t.childless = nil
	}
	for t.spawns == seen {
		t.spawned.Wait()
	}
}

func (t *table) find(id string) *process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.running[id]
}

func (t *table) forget(p *process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.running, p.id)
}

func (t *table) rename(id, newID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	renameTag(id, newID)
	if p := t.running[id]; p != nil {
		delete(t.running, id)
		p.id = newID
		t.running[newID] = p
	}
}

// killAndClose ends every process but the guest, and refuses new ones.
func (t *table) killAndClose() {
	t.mu.Lock()
	t.closed = true
	childless := t.childless
	none := childless == nil || syscall.Kill(-1, syscall.SIGKILL) != nil
	_ = t.settleFreezer() // on cgroup v1, the frozen die only when thawed; the server tries too
	t.mu.Unlock()
	if none {
		return
	}
	select {
	case <-childless:
	case <-time.After(killTimeout):
	}
}

// halt kills every process but the guest, for a limit that only the server can see.
func (t *table) halt(limit api.Limit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.running {
		p.blameLimit(limit)
	}
	_ = syscall.Kill(-1, syscall.SIGKILL) // there may be none
}

func (t *table) closeIfUnused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.used {
		t.closed = true
		fmt.Fprint(os.Stderr, guestapi.Unused)
	}
}

// killAll kills every process but the guest, and counts the commands once their logs are complete.
func (t *table) killAll() int {
	t.mu.Lock()
	running := slices.Collect(maps.Values(t.running))
	t.mu.Unlock()
	t.halt("")
	awaitLogs(running)
	return len(running)
}

// shutdown ends every command and returns once their logs say so.
func (t *table) shutdown() {
	t.closeIfUnused()
	t.mu.Lock()
	t.closed = true
	running := slices.Collect(maps.Values(t.running))
	t.mu.Unlock()
	for _, p := range running {
		p.blame(api.ReasonSandboxEnded)
	}
	t.killAndClose()
	awaitLogs(running)
}

func awaitLogs(running []*process) {
	timeout := time.After(killTimeout)
	for _, p := range running {
		select {
		case <-p.done:
		case <-timeout:
			return
		}
	}
}
