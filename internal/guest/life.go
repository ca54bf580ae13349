package guest

import (
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// life decides when the guest pauses or exits by itself: when its lease has run
// out, or when it has neither work nor a server.
type life struct {
	activity *activity
	pause    func(bool) error
	end      func()

	mu        sync.Mutex
	timer     *time.Timer
	servers   int
	deadline  time.Time // zero without a lease
	thenPause time.Duration
	afterWork time.Duration
	hasJob    bool
	// While the lease renews, the server puts off its deadline by setting the time of this file.
	renews       bool
	deadlineFile serverFile
	// suspended counts the saves of the sandbox's memory in progress, during which its time does not run out.
	suspended int
}

func newLife(activity *activity, pause func(bool) error, end func()) *life {
	l := &life{activity: activity, pause: pause, end: end}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(guestapi.ServerGrace, l.runOut)
	return l
}

func (l *life) serverAttached() { l.change(func() { l.servers++ }) }
func (l *life) serverDetached() { l.change(func() { l.servers-- }) }
func (l *life) jobStarted()     { l.change(func() { l.hasJob = true }) }
func (l *life) jobEnded()       { l.change(func() { l.hasJob = false }) }

func (l *life) lease(r *guestapi.Lease) (err error) {
	l.change(func() {
		err = l.pause(r.Paused)
		l.deadline = r.Deadline
		l.thenPause = r.ThenPause
		l.renews = r.Renews
		l.afterWork = r.AfterWork
		l.activity.watch(r.AfterWork)
	})
	return err
}

func (l *life) suspend(more int) { l.change(func() { l.suspended += more }) }

// restart pauses a sandbox that has been restored, and gives it the time to get a lease of its own.
func (l *life) restart() {
	const wait = 6 * guestapi.ServerGrace
	_ = l.lease(&guestapi.Lease{Deadline: time.Now().Add(wait), Paused: true}) // it is frozen already
}

func (l *life) setDeadlineFile(file serverFile) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deadlineFile != nil {
		l.deadlineFile.Close()
	}
	l.deadlineFile = file
}

func (l *life) runOut() {
	l.change(func() {
		if l.suspended > 0 {
			return
		}
		if l.renews && l.deadlineFile != nil {
			if renewed, err := l.deadlineFile.ModTime(); err == nil && renewed.After(l.deadline) {
				l.deadline = renewed
			}
		}
		if held := l.activity.lastWork().Add(l.afterWork); l.afterWork > 0 && held.After(l.deadline) {
			l.deadline = held
		}
		switch {
		case time.Until(l.deadline) > 0: // a renewal or a new lease has overtaken the timer, or the clock was set back
		case l.thenPause > 0 && l.pause(true) == nil:
			l.deadline = l.deadline.Add(l.thenPause)
			l.thenPause = 0
			l.activity.watch(0)
		default:
			l.end()
		}
	})
}

func (l *life) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	leased := !l.deadline.IsZero()
	switch {
	case l.suspended > 0:
		l.timer.Stop()
	case leased && l.servers > 0:
		l.timer.Reset(time.Until(l.deadline) + guestapi.ServerGrace)
	case leased:
		l.timer.Reset(time.Until(l.deadline))
	case l.hasJob || l.servers > 0:
		l.timer.Stop()
	default:
		l.timer.Reset(0)
	}
}
