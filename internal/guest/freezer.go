package guest

import (
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A freezer stops all commands and lets them go on. The table's lock guards it.
type freezer struct {
	// file is the cgroup's freezer. Without one the guest uses signals, which a process can get around.
	file *os.File
	role guestapi.Role

	paused bool
	holds  int
	// wanted can be read without the lock, which a freeze holds while it waits for commands to stop.
	wanted atomic.Bool

	frozenAt  time.Time     // zero while commands run
	frozenFor time.Duration // before that, in all
	stopped   []int         // by signals
}

var errPaused = api.Errorf(api.Conflict, "the sandbox is paused; resume it with rent_resume_sandbox")

func (t *table) isPaused() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.freezer.paused
}

func (t *table) pause(paused bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freezer.paused = paused
	return t.settleFreezer()
}

func (t *table) hold(more int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freezer.holds += more
	return t.settleFreezer()
}

// settleFreezer freezes or thaws, as is now wanted. The caller holds mu, so no fork is under way.
func (t *table) settleFreezer() (err error) {
	defer t.thawed.Broadcast()
	f := &t.freezer
	wanted := (f.paused || f.holds > 0) && !t.closed
	f.wanted.Store(wanted)
	frozen := !f.frozenAt.IsZero()
	switch {
	case wanted && !frozen:
		if err = f.freeze(t.spawner); err == nil {
			f.frozenAt = time.Now()
		}
	case frozen && !wanted:
		if err = f.thaw(t.spawner); err == nil {
			f.frozenFor += time.Since(f.frozenAt)
			f.frozenAt = time.Time{}
		}
	}
	return err
}

func (f *freezer) freeze(s *spawner) error {
	if f.file == nil {
		f.stopAll()
		return nil
	}
	if s.group != nil {
		return s.group.freeze()
	}
	// The spawner shares the commands' cgroup. Frozen while it ran Go code, it would hold up the
	// garbage collector and so the whole guest. By freezing itself, it stops within a system call.
	s.work <- func() { _, _ = f.file.WriteAt([]byte(guestapi.FreezerWord(f.role, true)), 0) }
	return f.awaitFreezing()
}

// awaitFreezing returns once the kernel has begun to freeze, so that a thaw cannot overtake the freeze.
func (f *freezer) awaitFreezing() error {
	thawed := guestapi.FreezerWord(f.role, false) + "\n"
	state := make([]byte, 16)
	for pause := 20 * time.Microsecond; pause < 5*time.Second; pause *= 2 {
		if n, _ := f.file.ReadAt(state, 0); n > 0 && string(state[:n]) != thawed {
			return nil
		}
		time.Sleep(pause)
	}
	return api.Errorf(api.Unavailable, "the sandbox's processes cannot be frozen; try again")
}

func (f *freezer) thaw(s *spawner) error {
	if s.group != nil {
		return s.group.thaw()
	}
	if f.file != nil {
		_, err := f.file.WriteAt([]byte(guestapi.FreezerWord(f.role, false)), 0)
		return err
	}
	for _, pid := range slices.Backward(f.stopped) {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	f.stopped = nil
	return nil
}

// stopAll stops parents before their children, so that no shell takes a job for suspended.
func (f *freezer) stopAll() {
	deadline := time.Now().Add(killTimeout)
	for running := true; running && time.Now().Before(deadline); {
		running = false
		for _, p := range scanProcesses() {
			if p.dead || p.stopped {
				continue
			}
			running = true
			if !slices.Contains(f.stopped, p.pid) && syscall.Kill(p.pid, syscall.SIGSTOP) == nil {
				f.stopped = append(f.stopped, p.pid)
			}
		}
		if running {
			time.Sleep(time.Millisecond)
		}
	}
}

// timeFrozen returns the total time for which commands have been frozen. The caller holds mu.
func (f *freezer) timeFrozen() time.Duration {
	if f.frozenAt.IsZero() {
		return f.frozenFor
	}
	return f.frozenFor + time.Since(f.frozenAt)
}

// afterRunning calls f once commands have run for the given time, unless stop is called first.
func (t *table) afterRunning(length time.Duration, f func()) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := time.Now().Add(length - t.freezer.timeFrozen())
	stopped := false
	var timer *time.Timer
	timer = time.AfterFunc(length, func() {
		t.mu.Lock()
		for !t.freezer.frozenAt.IsZero() && !stopped {
			t.thawed.Wait()
		}
		left := time.Until(due) + t.freezer.timeFrozen()
		fire := !stopped && left <= 0
		if !stopped && !fire {
			timer.Reset(left)
		}
		t.mu.Unlock()
		if fire {
			f()
		}
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
