package lease

import (
	"context"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

var errNoFreezer = api.Errorf(api.Unsupported, `this server has no cgroup freezer, so it cannot pause a sandbox; `+
	`take a snapshot instead. "sublet doctor" tells the operator how to change that`)

// Pause freezes a sandbox's processes and stops its lease.
func (s *Service) Pause(ctx context.Context, project, id string) (api.Sandbox, error) {
	return s.change(ctx, project, id, func(l *lease, record store.Sandbox) error {
		if record.State != api.StateRunning {
			return nil
		}
		return l.pause(store.Now())
	})
}

// Resume lets a sandbox run, on a new lease. If it runs already, its lease can only get longer.
func (s *Service) Resume(ctx context.Context, project string, r api.ResumeSandboxRequest) (api.Sandbox, error) {
	return s.change(ctx, project, r.SandboxID, func(l *lease, record store.Sandbox) error {
		if record.State == api.StateRunning && time.Until(record.TimeoutAt) > time.Duration(r.TimeoutS)*time.Second {
			return l.tellGuest(record) // which an earlier try may have failed to
		}
		return l.runFor(r.TimeoutS)
	})
}

// pause freezes the sandbox as of the given time. The record says so only once it is true. The caller holds mu.
func (l *lease) pause(since time.Time, events ...api.Event) error {
	if !l.sandbox.Features().Freezer {
		return errNoFreezer
	}
	record := l.Record()
	record.State = api.StatePaused
	record.PausedAt = since
	record.TimeoutAt = since.Add(l.service.KeepPaused)
	err := l.tellGuest(record)
	if err == nil {
		err = l.sandbox.AwaitFrozen()
	}
	if err == nil {
		err = l.save(record, events...)
	}
	if err != nil {
		_ = l.tellGuest(l.Record()) // if the guest has missed this, the next change tells it again
		return err
	}
	if l.paused != nil {
		close(l.paused)
		l.paused = nil
	}
	return nil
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

// awake returns the record of a sandbox that runs, or that it has resumed because of auto_resume.
func (l *lease) awake() (store.Sandbox, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	switch {
	case record.State == api.StateRunning:
		return record, nil
	case record.State != api.StatePaused || !record.AutoResume:
		return record, notRunningError(record)
	}
	// With a very short lease, it would pause again under the call that has woken it.
	const leastS = 60
	err := l.runFor(max(record.TimeoutS, leastS), eventOf(record, api.KindSandboxResume, api.OutcomeOK))
	return l.Record(), err
}

// pauseRetry is how long a sandbox that could not be paused at its deadline runs on.
const pauseRetry = 10 * time.Second

// pauseIfDue pauses a sandbox that has auto_pause and whose lease has run out. The caller holds mu.
func (l *lease) pauseIfDue() {
	record := l.Record()
	if !record.AutoPause || record.State != api.StateRunning || time.Until(record.TimeoutAt) > 0 {
		return
	}
	err := l.pause(record.TimeoutAt, eventOf(record, api.KindSandboxPause, string(api.EndTimeout)))
	if err != nil && l.sandbox.Alive() {
		// Its caller has asked that it not be lost.
		slog.Warn("cannot pause a sandbox at its deadline", "sandbox", l.id, "error", err)
		record.TimeoutAt = store.Now().Add(pauseRetry)
		l.set(record)
		_ = l.tellGuest(record)
	}
}
