package guest

import (
	"sync"
	"time"
)

// serverSlack is how long the guest leaves the end of a lease to an attached
// server, which may be about to renew it. A spare waits as long for its first one.
const serverSlack = 5 * time.Second

// life decides when the guest exits by itself: when its lease has run out, or
// when it has neither work nor a server.
type life struct {
	timer *time.Timer

	mu       sync.Mutex
	servers  int
	deadline time.Time // zero without a lease
	hasJob   bool
}

func newLife(end func()) *life { return &life{timer: time.AfterFunc(serverSlack, end)} }

func (l *life) serverCame()              { l.change(func() { l.servers++ }) }
func (l *life) serverLeft()              { l.change(func() { l.servers-- }) }
func (l *life) jobStarted()              { l.change(func() { l.hasJob = true }) }
func (l *life) jobEnded()                { l.change(func() { l.hasJob = false }) }
func (l *life) lease(deadline time.Time) { l.change(func() { l.deadline = deadline }) }

func (l *life) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	leased := !l.deadline.IsZero()
	switch {
	case leased && l.servers > 0:
		l.timer.Reset(time.Until(l.deadline) + serverSlack)
	case leased:
		l.timer.Reset(time.Until(l.deadline))
	case l.hasJob || l.servers > 0:
		l.timer.Stop()
	default:
		l.timer.Reset(0)
	}
}
