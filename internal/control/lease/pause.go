package lease

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

var errNoFreezer = api.Errorf(api.Unsupported, `this server has no cgroup freezer, so a pause cannot keep memory; `+
	`pause with keep: files instead. "sublet doctor" tells the operator how to change that`)

// Pause stops a sandbox's lease, and freezes its processes, saves them or ends them.
func (s *Service) Pause(ctx context.Context, project string, r api.PauseSandboxRequest) (api.Sandbox, error) {
	var frozen *lease
	paused, err := s.change(ctx, project, r.SandboxID, func(l *lease, record store.Sandbox) error {
		wasRunning := record.State == api.StateRunning
		if wasRunning {
			record = s.paused(record, store.Now())
		}
		switch {
		case record.Hibernated && r.Keep == api.KeepFiles:
			return l.putOnDisk(record)
		case record.OnDisk:
			return l.rest(record) // which an earlier try may have failed to
		case r.Keep == api.KeepFiles:
			if record.Name == "" {
				if err := s.Provisioner.Catalog.CheckRoom(ctx, project, "this sandbox", l.knownBytes()); err != nil {
					return err
				}
			}
			return l.putOnDisk(record)
		case !l.sandbox().Features().Freezer:
			return errNoFreezer
		case wasRunning || record.Idle:
			record.Idle = false
			if err := l.freeze(record); err != nil {
				return err
			}
		}
		frozen = l
		return nil
	})
	if frozen != nil {
		paused.Note = joinNotes(frozen.hibernateInTurn(), paused.Note)
	}
	return paused, err
}

// Resume lets a sandbox run, on a new lease. If it runs already, its lease can only get longer.
func (s *Service) Resume(ctx context.Context, project string, r api.ResumeSandboxRequest) (api.Sandbox, error) {
	var note string
	var woken *lease
	resumed, err := s.change(ctx, project, r.SandboxID, func(l *lease, record store.Sandbox) error {
		if isReady(record) && time.Until(record.TimeoutAt) > time.Duration(r.TimeoutS)*time.Second {
			return l.tellGuest(record) // which an earlier try may have failed to
		}
		err := l.wake(r.TimeoutS)
		if err == nil {
			note, woken = l.takeUntold(), l
		}
		return err
	})
	if woken != nil {
		note = joinNotes(note, woken.awaitEntrypoint())
	}
	resumed.Note = cmp.Or(note, resumed.Note)
	return resumed, err
}

// paused returns a record as it is after a pause at the given time.
func (s *Service) paused(r store.Sandbox, since time.Time) store.Sandbox {
	r.State = api.StatePaused
	r.PausedAt = since
	r.TimeoutAt = since.Add(s.keepFor(r))
	return r
}

// freeze pauses the sandbox with its memory. The record says so only once that is true. The caller holds mu.
func (l *lease) freeze(record store.Sandbox, events ...api.Event) error {
	err := l.tellGuest(record)
	if err == nil {
		err = l.sandbox().AwaitFrozen()
	}
	if err == nil {
		err = l.saveDurably(record, events...)
	}
	if err != nil {
		_ = l.tellGuest(l.Record()) // if the guest has missed this, the next change tells it again
	}
	return err
}

// whenPaused returns a channel that is closed once the sandbox is paused, which may be now.
func (l *lease) whenPaused() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Record().State == api.StatePaused {
		now := make(chan struct{})
		close(now)
		return now
	}
	if l.paused == nil {
		l.paused = make(chan struct{})
	}
	return l.paused
}

// awake returns the record of a sandbox that runs, or that it has resumed because it sleeps or has auto_resume.
func (l *lease) awake() (store.Sandbox, error) {
	defer l.awaitEntrypoint()
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	switch {
	case isReady(record):
		return record, nil
	case record.State == api.StateRunning:
		err := l.goOn()
		return l.Record(), err
	case record.State != api.StatePaused || !record.AutoResume && !record.Sleeps:
		return record, notRunningError(record)
	}
	timeoutS := record.TimeoutS
	if !record.Renew || !record.Sleeps {
		timeoutS = max(timeoutS, 60) // or it would pause again under the call that has woken it
	}
	err := l.wake(timeoutS, eventOf(record, api.KindSandboxResume, api.OutcomeOK))
	return l.Record(), err
}

// pauseRetry is how long a sandbox that could not be paused at its deadline runs on.
const pauseRetry = 10 * time.Second

// pauseIfDue pauses a sandbox that sleeps or has auto_pause, and whose lease has run out.
// It reports whether it has tried to. The caller holds mu.
func (l *lease) pauseIfDue() bool {
	record := l.Record()
	if !record.AutoPause && !record.Sleeps || record.State != api.StateRunning || time.Until(record.TimeoutAt) > 0 {
		return false
	}
	asleep := l.service.paused(record, record.TimeoutAt)
	asleep.Idle = !record.AutoPause && !l.sandbox().Guest.Listens()
	err := l.freeze(asleep, eventOf(record, api.KindSandboxPause, string(api.EndTimeout)))
	if err != nil && !l.sandbox().Alive() {
		l.outlast(api.EndLost)
	} else if err != nil {
		// Its caller has asked that it not be lost.
		slog.Warn("cannot pause a sandbox at its deadline", "sandbox", l.id, "error", err)
		record.TimeoutAt = store.Now().Add(pauseRetry)
		l.set(record)
		_ = l.tellGuest(record)
	}
	return true
}
