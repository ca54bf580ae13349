package lease

import (
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A renewing lease starts again at both ends of each call, mostly with no wait for the store or the guest.
//
// The deadline in memory is exact. The stored one may lag behind it by the lease's slack, and is brought up to date
// in the background. A renewal that would pass the slack counts only once it is stored. The guest, and a server that
// takes over, add the slack to the stored deadline. So a crash can make a lease a little longer than a caller was
// told, and never shorter.
const (
	maxSlack = 30 * time.Second
	// saveDelay is how long a renewal waits to be stored, along with those that follow it.
	saveDelay = time.Second
)

// renewal is the part of a lease that renewing needs. The lease's mu guards it.
type renewal struct {
	calls          int // in progress; the lease is renewed when it would run out during one
	calledAt       time.Time
	storedDeadline time.Time
	saveIsDue      bool
}

// slackOf returns how far a record's stored deadline may lag behind the true one.
func slackOf(r store.Sandbox) time.Duration {
	if !r.Renew || r.State != api.StateRunning {
		return 0
	}
	return min(lengthOf(r)/10, maxSlack)
}

// countCalls counts the calls that begin or end, renews the lease, and returns the record as it then is.
func (l *lease) countCalls(change int) store.Sandbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls += change
	l.calledAt = time.Now()
	l.renew()
	return l.Record()
}

// renew starts a renewing lease again. The caller holds mu.
func (l *lease) renew() {
	record := l.Record()
	if !record.Renew || record.State != api.StateRunning {
		return
	}
	record.TimeoutAt = store.Now().Add(lengthOf(record))
	if record.TimeoutAt.Sub(l.storedDeadline) > slackOf(record) {
		l.saveRenewal(record)
		return
	}
	l.set(record) // the expiry timer finds it when it fires
	if !l.saveIsDue {
		l.saveIsDue = true
		time.AfterFunc(saveDelay, l.saveLateRenewal)
	}
}

func (l *lease) saveLateRenewal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saveIsDue = false
	if record := l.Record(); record.State == api.StateRunning && !record.TimeoutAt.Equal(l.storedDeadline) {
		l.saveRenewal(record)
	}
}

// saveRenewal gives a deadline to the store and the guest. If that fails, the next renewal tries again.
func (l *lease) saveRenewal(record store.Sandbox) {
	err := l.save(record)
	if err == nil {
		err = l.tellGuest(record)
	}
	if err != nil && api.CodeOf(err) == "" {
		slog.Error("cannot renew a lease", "sandbox", l.id, "error", err)
	}
}
