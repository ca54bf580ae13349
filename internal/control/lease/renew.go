package lease

import (
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/store"
)

// A renewing lease starts again at both ends of each call, which waits for neither the store nor the guest.
// The new deadline is noted in the sandbox's folder, where the guest and a later server find it. The store, from
// which other nodes list it, gets it after saveDelay, along with the renewals that follow.
const saveDelay = time.Second

// renewal is the part of a lease that renewing needs. The lease's mu guards it.
type renewal struct {
	calls     int // in progress; the lease is renewed when it would run out during one
	calledAt  time.Time
	saveIsDue bool
}

func renews(r store.Sandbox) bool { return r.Renew && r.State == api.StateRunning }

// countCalls counts the calls that begin or end, renews the lease, and returns the record as it then is.
func (l *lease) countCalls(change int) store.Sandbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls += change
	l.calledAt = time.Now()
	l.renew()
	return l.Record()
}

// renew starts a renewing lease again. If that fails, the next call tries again. The caller holds mu.
func (l *lease) renew() { l.renewFrom(store.Now()) }

// renewForWork lets a renewing lease whose time is up last from its commands' latest work. The caller holds mu.
// The guest does the same by itself while no server runs.
func (l *lease) renewForWork() {
	record := l.Record()
	if !renews(record) || time.Until(record.TimeoutAt) > 0 {
		return
	}
	workedAt := l.sandbox().Guest.Activity().WorkedAt.UTC().Truncate(time.Microsecond)
	if until := workedAt.Add(lengthOf(record)); time.Until(until) > 0 {
		l.renewFrom(workedAt)
	} else if until.After(record.TimeoutAt) {
		record.TimeoutAt = until
		l.set(record)
	}
}

func (l *lease) renewFrom(start time.Time) {
	record := l.Record()
	if !renews(record) {
		return
	}
	oldDeadline := record.TimeoutAt
	record.TimeoutAt = start.Add(lengthOf(record))
	if !l.sandbox().Guest.Renew(record.TimeoutAt) {
		l.logFailedRenewal(l.runFor(record.TimeoutS))
		return
	}
	l.set(record) // the expiry timer finds it when it fires
	if time.Since(oldDeadline) > guestapi.ServerGrace/2 {
		// This server has stood still, so the guest may have paused itself.
		l.logFailedRenewal(l.tellGuest(record))
	}
	if !l.saveIsDue {
		l.saveIsDue = true
		time.AfterFunc(saveDelay, l.saveRenewals)
	}
}

func (l *lease) saveRenewals() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saveIsDue = false
	if record := l.Record(); renews(record) {
		l.logFailedRenewal(l.save(record))
	}
}

func (l *lease) logFailedRenewal(err error) {
	if err != nil && api.CodeOf(err) == "" {
		slog.Error("cannot renew a lease", "sandbox", l.id, "error", err)
	}
}

// withLastRenewal returns an earlier server's record with the deadline that its caller was last told.
func withLastRenewal(r store.Sandbox, guest *guestclient.Client) store.Sandbox {
	noted := guest.RenewedUntil()
	// A guest that has the server's id could change the note, but gains no more than one call would give it.
	if latest := store.Now().Add(lengthOf(r)); noted.After(latest) {
		noted = latest
	}
	if renews(r) && noted.After(r.TimeoutAt) {
		r.TimeoutAt = noted
	}
	return r
}
