package network

import (
	"sync"
	"time"
)

// maxAlarmWait bounds how late an alarm is after the clock was set or the machine slept, which timers do not notice.
const maxAlarmWait = time.Minute

// An alarm calls a function once, by the earliest time that it was given. The zero alarm is ready for use.
type alarm struct {
	mu    sync.Mutex
	due   time.Time // zero while it is not set
	timer *time.Timer
}

// ringBy has ring called no later than the deadline. It may be called sooner, and must then set the alarm again.
func (a *alarm) ringBy(deadline time.Time, ring func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.due.IsZero() {
		if !deadline.Before(a.due) {
			return
		}
		a.timer.Stop()
	}
	a.due = deadline
	a.timer = time.AfterFunc(min(time.Until(deadline), maxAlarmWait), func() {
		a.mu.Lock()
		a.due = time.Time{}
		a.mu.Unlock()
		ring()
	})
}
