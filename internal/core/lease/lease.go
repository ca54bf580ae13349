package lease

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/process"
	"github.com/sublet-sh/sublet/internal/core/slots"
	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// A lease is one live sandbox.
type lease struct {
	id, project      string
	service          *Service
	jail             *jail.Jail
	link             *uplink.Link
	slot             *slots.Ticket
	releaseWorkspace func()
	charged          float64 // of its processor time; guarded by the service's lock
	endOnce          sync.Once
	// endMu is held while the end is stored, and guards endStored.
	endMu     sync.Mutex
	endStored bool

	// mu is held while a change of the record goes to the guest and to the
	// store, so that all three agree. It is never held while a command runs.
	mu        sync.Mutex
	record    store.Sandbox
	expiry    *time.Timer // nil until the lease has begun
	visitors  int
	visitedAt time.Time
	history   history
	processes map[string]tracked // those that run
}

type tracked struct {
	*process.Process
	createdBy string
}

func (s *Service) newLease(record store.Sandbox, slot *slots.Ticket) *lease {
	return &lease{
		id: record.ID, project: record.Project, service: s, record: record, slot: slot,
		releaseWorkspace: s.Workspaces.Hold(record.Project, record.Workspace),
		processes:        map[string]tracked{},
	}
}

// begin stores the record by calling save, and starts the clock.
func (l *lease) begin(save func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.service.remember(l) // first, since a list can show the record at once
	if err := save(); err != nil {
		l.service.forget(l)
		return err
	}
	l.expiry = time.AfterFunc(time.Until(l.record.TimeoutAt), l.expire)
	go func() {
		<-l.jail.Gone()
		l.died()
	}()
	return nil
}

func (l *lease) snapshot() store.Sandbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.record
}

func (l *lease) extend(timeoutS int) (store.Sandbox, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.restart(timeoutS)
	return l.record, err
}

// restart makes the lease run out timeoutS from now. The caller holds mu.
func (l *lease) restart(timeoutS int) error {
	if l.record.State != api.StateRunning {
		return notRunningError(l.record)
	}
	return l.runFor(timeoutS)
}

// runFor stores a lease of timeoutS from now, and has the guest keep to it. The caller holds mu.
func (l *lease) runFor(timeoutS int, events ...api.Event) error {
	record, length := l.record, time.Duration(timeoutS)*time.Second
	record.State, record.PausedAt = api.StateRunning, time.Time{}
	record.TimeoutS, record.TimeoutAt = timeoutS, store.Now().Add(length)
	if err := l.service.Store.UpdateSandbox(record, events...); err != nil {
		return err
	}
	l.record = record
	l.expiry.Reset(length)
	return l.tellGuest(record)
}

// termsOf returns what the guest is to enforce if no server is there.
func (s *Service) termsOf(r store.Sandbox) *wire.Lease {
	terms := &wire.Lease{Deadline: r.TimeoutAt, Paused: r.State == api.StatePaused}
	if r.AutoPause && !terms.Paused {
		terms.ThenPause = s.KeepPaused
	}
	return terms
}

func (l *lease) tellGuest(record store.Sandbox) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_, err := l.jail.Call(ctx, wire.Request{Lease: l.service.termsOf(record)})
	if ctx.Err() != nil {
		return jail.ErrStalled
	}
	return err
}

// renew starts a renewing lease again. The caller holds mu.
func (l *lease) renew() {
	// A burst of calls is not worth a write each.
	length := time.Duration(l.record.TimeoutS) * time.Second
	if !l.record.Renew || l.record.State != api.StateRunning || length-time.Until(l.record.TimeoutAt) < min(length/100, 100*time.Millisecond) {
		return
	}
	if err := l.restart(l.record.TimeoutS); err != nil && api.CodeOf(err) == "" {
		slog.Error("cannot renew a lease", "sandbox", l.id, "error", err)
	}
}

func (l *lease) expire() {
	l.mu.Lock()
	if l.visitors > 0 {
		l.renew()
	}
	l.pauseIfDue()
	left := time.Until(l.record.TimeoutAt)
	due := left <= 0 && l.close(api.EndTimeout)
	if left > 0 {
		l.expiry.Reset(left)
	}
	l.mu.Unlock()
	if due {
		l.endAndLog(api.EndTimeout)
	}
}

// died ends a lease whose guest has exited by itself.
func (l *lease) died() {
	record := l.snapshot()
	switch {
	case !isLive(record):
	case time.Now().After(record.TimeoutAt.Add(l.service.termsOf(record).ThenPause)):
		l.endAndLog(api.EndTimeout)
	default:
		if l.jail != nil {
			slog.Warn("a sandbox died", "sandbox", l.id, "output", l.jail.LastWords())
		}
		l.endAndLog(api.EndLost)
	}
}

// close marks the lease as ended, so that it takes no more work, and reports
// whether it was live. The caller holds mu, and calls end next.
func (l *lease) close(reason api.EndReason) bool {
	if !isLive(l.record) {
		return false
	}
	l.record.PausedAt = time.Time{}
	l.record.State, l.record.EndReason, l.record.EndedAt = api.StateTerminated, reason, store.Now()
	switch reason {
	case api.EndLost:
		l.record.State = api.StateFailed
	case api.EndTimeout:
		l.record.EndedAt = l.record.TimeoutAt // which the guest kept to if the server was down
	case api.EndTerminated:
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	return true
}

// end ends the sandbox and its processes. Every caller returns when that is done.
func (l *lease) end(reason api.EndReason) (store.Sandbox, error) {
	l.endOnce.Do(func() {
		var usage api.Usage
		if l.jail != nil {
			usage = l.service.Supply.Usage(l.jail)
			l.service.charge(l, usage)
		}
		l.mu.Lock()
		l.close(reason)
		l.record.Blocked, l.record.Usage = l.link.BlockedSince(time.Time{}), usage
		record, running := l.record, slices.Collect(maps.Values(l.processes))
		l.mu.Unlock()

		l.service.Store.CatchUp()
		_ = l.storeEnd() // and again below, when the sandbox has made room
		if record.EndReason != api.EndLost {
			for _, p := range running {
				p.Expect(api.ReasonSandboxEnded)
			}
		}
		if l.jail != nil {
			l.jail.Shutdown()
		}
		for _, p := range running {
			p.Wait(context.Background(), wire.KillGrace)
		}
		l.release()
	})
	err := l.service.Store.Insist(func() error {
		err := l.storeEnd()
		if err == nil {
			l.service.forget(l) // until then, only memory knows that it has ended
		}
		return err
	})
	return l.snapshot(), err
}

func (l *lease) storeEnd() error {
	l.endMu.Lock()
	defer l.endMu.Unlock()
	if l.endStored {
		return nil
	}
	record, event := l.snapshot(), l.subject()
	event.Kind, event.Outcome = api.KindSandboxEnd, string(record.EndReason)
	err := l.service.Store.UpdateSandbox(record, event)
	l.endStored = err == nil
	return err
}

// abandon gives up a lease that never got a record, unless a sweep has ended it meanwhile.
func (l *lease) abandon() {
	l.endOnce.Do(func() {
		l.endStored = true
		l.release()
	})
}

func (l *lease) endAndLog(reason api.EndReason) {
	if _, err := l.end(reason); err != nil {
		slog.Error("cannot record the end of a sandbox", "sandbox", l.id, "error", err)
	}
}

// release gives back all that the lease has taken.
func (l *lease) release() {
	l.link.Close()
	if l.jail != nil {
		l.service.Supply.Discard(l.jail)
	}
	l.releaseWorkspace()
	l.slot.Release()
}

func isLive(r store.Sandbox) bool { return r.State == api.StateRunning || r.State == api.StatePaused }

// notRunningError refuses a call on a sandbox that is paused or has ended.
func notRunningError(r store.Sandbox) error {
	if r.State == api.StatePaused {
		return api.Errorf(api.Conflict, "the sandbox is paused; resume it with rent_resume_sandbox, before %s", r.TimeoutAt.Format(time.RFC3339))
	}
	why := map[api.EndReason]string{
		api.EndTerminated: "was terminated",
		api.EndTimeout:    "ran out of time",
		api.EndLost:       "died",
	}[r.EndReason]
	return api.Errorf(api.SandboxEnded, "the sandbox %s at %s; create a new one (the output of its processes can still be read). %s",
		why, r.EndedAt.Format(time.RFC3339), fateOfWork(r))
}
