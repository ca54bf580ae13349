package lease

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
)

// A lease is one live sandbox.
type lease struct {
	id, project      string
	service          *Service
	jail             *jail.Jail
	link             *uplink.Link
	masks            *masks.Member
	slot             *admission.Ticket
	releaseWorkspace func()
	charged          float64 // of its processor time; guarded by the service's lock
	endOnce          sync.Once
	// endMu is held while the end is stored, and guards endStored.
	endMu     sync.Mutex
	endStored bool
	// final is the record once the sandbox has ended. Lists read it, since they must not wait for mu.
	final atomic.Pointer[store.Sandbox]

	// mu is held while a change of the record goes to the guest and to the
	// store, so that all three agree. It is never held while a command runs.
	mu        sync.Mutex
	record    store.Sandbox
	expiry    *time.Timer   // nil until the lease has begun
	paused    chan struct{} // closed at the next pause; nil if nobody waits
	visitors  int
	visitedAt time.Time
	history   history
	processes map[string]tracked // those that run
}

type tracked struct {
	*process.Process
	createdBy string
}

func (s *Service) newLease(record store.Sandbox, slot *admission.Ticket) *lease {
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
func (s *Service) termsOf(r store.Sandbox) *guestapi.Lease {
	terms := &guestapi.Lease{Deadline: r.TimeoutAt, Paused: r.State == api.StatePaused}
	if r.AutoPause && !terms.Paused {
		terms.ThenPause = s.KeepPaused
	}
	return terms
}

func (l *lease) tellGuest(record store.Sandbox) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_, err := l.jail.Call(ctx, guestapi.Request{Lease: l.service.termsOf(record)})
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
		l.end(api.EndTimeout)
	}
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

// subject returns the ids that the lease's own events, and its link's, carry.
func (l *lease) subject() api.Event {
	return api.Event{ProjectID: l.project, TokenID: l.record.CreatedBy, SandboxID: l.id}
}
