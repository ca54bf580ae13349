package guestclient

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A starting server waits this long for slow guests. It then serves the others, and recovers those in the background.
const (
	stepWait     = time.Second     // for one step of recovery
	allStepsWait = 5 * time.Second // for the steps of all guests together
)

// A RecoveryBudget counts how long a starting server has waited for all its guests. The zero value is ready for use.
type RecoveryBudget struct{ spent atomic.Int64 }

// recovery is the queue of steps by which a server takes over one guest.
type recovery struct {
	budget *RecoveryBudget

	mu sync.Mutex
	// done is closed when the guest has answered or exited, and every step so far has run.
	done chan struct{}
}

// Recover runs a step of taking over a guest, after its earlier steps, once the guest answers or has exited.
// If the step returns [ErrStalled], it runs again when the guest next answers; it must report any other error itself.
// Recover returns when the step is done, or sooner if the guest is slow, so the step must take the locks that it needs.
func (c *Client) Recover(step func() error) {
	r := &c.recovery
	if r.budget == nil { // this server has restored the guest, and has just heard from it
		c.retryStalled(step)
		return
	}
	done := make(chan struct{})
	r.mu.Lock()
	previous := r.done
	r.done = done
	r.mu.Unlock()

	var wait time.Duration
	select {
	case <-previous:
		wait = min(stepWait, allStepsWait-time.Duration(r.budget.spent.Load()))
	default: // the guest has been slow already
	}
	go func() {
		defer close(done)
		<-previous
		c.retryStalled(step)
	}()
	began := time.Now()
	select {
	case <-done:
	case <-time.After(wait):
	}
	r.budget.spent.Add(int64(time.Since(began)))
}

// retryStalled calls step again each time that it stalls, when the guest next answers or has exited.
func (c *Client) retryStalled(step func() error) {
	alive := true
	for errors.Is(step(), ErrStalled) && alive {
		alive = c.awaitAnswer()
	}
}

// awaitAnswer waits for as long as the guest is silent, and reports whether it still runs.
func (c *Client) awaitAnswer() bool {
	conn := c.connect(context.Background())
	if conn == nil {
		return false
	}
	defer conn.Close()
	return ping(conn)
}
