package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/store"
)

// tellTimeout is how long a change of the lease waits for the guest.
const tellTimeout = 3 * time.Second

// A lease is one rented sandbox, from its creation until its end is on record.
type lease struct {
	id, project string
	service     *Service
	// current is replaced, only by a holder of mu, when the sandbox goes on disk or is restarted.
	current atomic.Pointer[provision.Sandbox]
	// record is replaced, never changed, and only by a holder of mu. So lists need not wait for a stalled guest.
	record    atomic.Pointer[store.Sandbox]
	processes processTable
	contexts  contextTable
	boot      atomic.Pointer[boot]
	endOnce   sync.Once
	charged   float64 // of its processor time; guarded by the service's cpuMu

	// files is held through a snapshot, a diff or a rollback. It is taken before mu.
	files sync.Mutex
	// mu is held while a change of the record goes to the guest and to the
	// store, so that all three agree. It is never held while a command runs.
	mu      sync.Mutex
	slot    *admission.Ticket // nil while the sandbox rests on disk
	expiry  *time.Timer       // nil until the lease has begun
	paused  chan struct{}     // closed at the next pause; nil if nobody waits
	history history
	renewal
}

func (s *Service) newLease(record store.Sandbox, sandbox *provision.Sandbox, slot *admission.Ticket) *lease {
	l := &lease{id: record.ID, project: record.Project, service: s, slot: slot}
	l.current.Store(sandbox)
	l.set(record)
	return l
}

// Record returns the record as it is now, which can be ahead of the store.
func (l *lease) Record() store.Sandbox { return *l.record.Load() }

func (l *lease) set(record store.Sandbox) { l.record.Store(&record) }

func (l *lease) sandbox() *provision.Sandbox { return l.current.Load() }

// workOf returns what a record says of its sandbox.
func workOf(r store.Sandbox) provision.Work {
	return provision.Work{
		Subject:   subjectOf(r),
		Isolation: r.Isolation,
		Origin:    r.Origin,
		Resources: r.Resources,
		Workspace: r.Workspace,
		Mounts:    r.Mounts,
		Reach:     r.Reach,
	}
}

// subjectOf returns the ids that a lease's events carry.
func subjectOf(r store.Sandbox) api.Event {
	return api.Event{ProjectID: r.Project, TokenID: r.CreatedBy, SandboxID: r.ID}
}

func eventOf(r store.Sandbox, kind api.Kind, outcome string) api.Event {
	event := subjectOf(r)
	event.Kind = kind
	event.Outcome = outcome
	return event
}

// begin starts the clock, and watches the guest. The caller holds mu.
func (l *lease) begin() {
	l.startClock()
	l.watchGuest()
}

func (l *lease) startClock() {
	l.expiry = time.AfterFunc(time.Until(l.service.dueAt(l.Record())), l.expire)
}

func (l *lease) watchGuest() {
	watched := l.sandbox()
	go func() {
		<-watched.Guest.Gone()
		l.died(watched)
	}()
}

// dueAt returns when something is next to happen to a sandbox that is left alone.
func (s *Service) dueAt(r store.Sandbox) time.Time {
	if r.Idle {
		return earlier(r.TimeoutAt, r.PausedAt.Add(s.KeepMemory))
	}
	return r.TimeoutAt
}

// save stores a change of a live record, and only then makes it the lease's. The caller holds mu.
func (l *lease) save(record store.Sandbox, events ...api.Event) error {
	return l.saveWith(l.service.Store.Commit, record, events...)
}

func (l *lease) saveWith(commit func(store.Write) error, record store.Sandbox, events ...api.Event) error {
	if err := commit(store.SandboxUpdate(record, events...)); err != nil {
		return err
	}
	l.keep(record)
	return nil
}

// keep makes a live record the lease's. The caller holds mu.
func (l *lease) keep(record store.Sandbox) {
	l.set(record)
	if l.expiry != nil {
		l.expiry.Reset(time.Until(l.service.dueAt(record)))
	}
	if isPaused(record) && l.paused != nil {
		close(l.paused)
		l.paused = nil
	}
}

func (l *lease) extend(timeoutS int) (store.Sandbox, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record := l.Record(); record.State != api.StateRunning {
		return record, notRunningError(record)
	}
	err := l.runFor(timeoutS)
	return l.Record(), err
}

// runFor stores a lease of timeoutS from now, and has the guest keep to it. The caller holds mu.
func (l *lease) runFor(timeoutS int, events ...api.Event) error {
	record := running(l.Record(), timeoutS)
	if err := l.save(record, events...); err != nil {
		return err
	}
	return l.tellGuest(record)
}

// running returns a record as it is on a new lease of timeoutS from now.
func running(r store.Sandbox, timeoutS int) store.Sandbox {
	r.State, r.Idle = api.StateRunning, false
	r.PausedAt = time.Time{}
	r.TimeoutS = timeoutS
	r.TimeoutAt = store.Now().Add(lengthOf(r))
	return r
}

func lengthOf(r store.Sandbox) time.Duration { return time.Duration(r.TimeoutS) * time.Second }

// guestLease returns what the guest is to enforce if no server is there.
func (s *Service) guestLease(r store.Sandbox) guestapi.Lease {
	lease := guestapi.Lease{Deadline: r.TimeoutAt, Renews: renews(r), Paused: r.State == api.StatePaused}
	if lease.Renews {
		lease.AfterWork = lengthOf(r)
	}
	if (r.AutoPause || r.Sleeps) && !lease.Paused {
		lease.ThenPause = s.keepFor(r)
	}
	return lease
}

func (l *lease) tellGuest(record store.Sandbox) error {
	ctx, cancel := context.WithTimeout(context.Background(), tellTimeout)
	defer cancel()
	err := l.sandbox().Guest.SetLease(ctx, l.service.guestLease(record))
	if err != nil && ctx.Err() != nil {
		return guestclient.ErrStalled
	}
	return err
}

// expire pauses or ends a lease whose time is up.
func (l *lease) expire() {
	l.mu.Lock()
	if l.calls > 0 {
		l.renew()
	}
	l.renewForWork()
	if l.pauseIfDue() {
		go l.hibernateInTurn()
	}
	l.forgetMemoryIfDue()
	record := l.Record()
	due := isLive(record) && time.Until(record.TimeoutAt) <= 0
	if due {
		l.finishBeforeEnd()
		l.setEnded(ended(l.Record(), api.EndTimeout)) // now, so that no call renews it any more
	} else if isLive(record) {
		next := l.service.dueAt(record)
		if time.Until(next) <= 0 { // it could not be put on disk
			next = earlier(record.TimeoutAt, time.Now().Add(pauseRetry))
		}
		l.expiry.Reset(time.Until(next))
	}
	l.mu.Unlock()
	if due {
		l.end(api.EndTimeout)
	}
}

func isLive(r store.Sandbox) bool { return r.State == api.StateRunning || r.State == api.StatePaused }

func isPaused(r store.Sandbox) bool { return r.State == api.StatePaused }

// isReady reports whether a sandbox runs, and is not waiting for the restart that ends a rollback.
func isReady(r store.Sandbox) bool { return r.State == api.StateRunning && !r.OnDisk }

// notRunningError refuses a call on a sandbox that is paused or has ended.
func notRunningError(r store.Sandbox) error {
	if r.State == api.StatePaused {
		return api.Errorf(api.Conflict, "the sandbox is paused; resume it with rent_resume_sandbox, before %s",
			r.TimeoutAt.Format(time.RFC3339))
	}
	why := map[api.EndReason]string{
		api.EndTerminated: "was terminated",
		api.EndTimeout:    "ran out of time",
		api.EndLost:       "died",
	}[r.EndReason]
	return api.Errorf(api.SandboxEnded,
		"the sandbox %s at %s; create a new one (the output of its processes can still be read). %s",
		why, r.EndedAt.Format(time.RFC3339), fateOfWork(r))
}
