package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const firstPause, longestPause = 50 * time.Millisecond, time.Second

// Retry says how long one call may wait in order to try again. The package's
// guide says which calls do. The context's deadline holds in any case.
type Retry struct {
	// Outage is the time to spend on a server that cannot be reached, as while it
	// restarts. Pauses, which double from 50 ms to a second, count toward it, and so
	// do failed attempts after the first. A stream has it anew at each break.
	Outage time.Duration
	// Busy is the time to spend on the Retry-After of refusals. One that
	// asks for more than is left is returned at once.
	Busy time.Duration
}

// A failure is an [ErrUnreachable], with what the client knows about it.
type failure struct {
	error
	// unsent means that the server has not got the request.
	unsent bool
	// lasting means that another try would fail alike.
	lasting bool
}

func (f *failure) Unwrap() error { return f.error }

func (f *failure) Is(target error) bool { return target == ErrUnreachable }

func unreachable(cause error) *failure {
	return &failure{error: fmt.Errorf("%w: %w", ErrUnreachable, cause)}
}

// giveKey makes a call safe to repeat. A key costs the server a record, so there is none without retries.
func (c *Client) giveKey(r *api.Repeatable) {
	if r.IdempotencyKey == "" && c.Retry.Outage > 0 {
		r.IdempotencyKey = rand.Text()
	}
}

// retryBudget is what one call has left of its [Retry].
type retryBudget struct {
	left  Retry
	pause time.Duration
}

// persist calls try until it succeeds, or another try would be unsafe or too late.
func (p *retryBudget) persist(ctx context.Context, r request, try func() error) error {
	var doubt error // of an attempt that may have taken effect
	for first := true; ; first = false {
		began := time.Now()
		err := try()
		if err == nil {
			return nil
		}
		failed, _ := errors.AsType[*failure](err)
		refusal, _ := errors.AsType[*api.Error](err)
		if failed != nil && !failed.unsent && !failed.lasting {
			doubt = err
		} else if doubt != nil {
			err = fmt.Errorf("%w; before that: %w", err, doubt)
		}
		pause, again := time.Duration(0), false
		switch {
		case ctx.Err() != nil:
		case failed != nil && !failed.lasting && (failed.unsent || r.repeatable):
			// The time of a first attempt that was under way is no outage: it may have been waiting for a command.
			if failed.unsent || !first {
				p.left.Outage -= time.Since(began)
			}
			pause, again = p.afterFailure()
		case failed == nil && refusal != nil && refusal.RetryAfter > 0:
			pause, again = p.afterRefusal(ctx, refusal)
		}
		if !again || !r.body.rewind() {
			return err
		}
		if ended := sleep(ctx, pause); ended != nil {
			return fmt.Errorf("%w; before that: %w", ended, err)
		}
	}
}

func (p *retryBudget) afterFailure() (pause time.Duration, again bool) {
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	// So that a server's clients do not all come back at once.
	pause = min(p.pause/2+mathrand.N(p.pause/2), p.left.Outage)
	p.left.Outage -= pause
	return pause, pause > 0
}

func (p *retryBudget) afterRefusal(ctx context.Context, refusal *api.Error) (pause time.Duration, again bool) {
	if refusal.RetryAfter > int(p.left.Busy/time.Second) {
		return 0, false
	}
	pause = time.Duration(refusal.RetryAfter) * time.Second
	p.left.Busy -= pause
	pause += mathrand.N(pause / 10)
	deadline, bounded := ctx.Deadline()
	return pause, !bounded || time.Until(deadline) > pause
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
