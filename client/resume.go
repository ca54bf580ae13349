package client

import (
	"context"
	"fmt"
	"io"
	"time"
)

var errBrokeOff = fmt.Errorf("%w: the stream broke off", ErrUnreachable)

// A step says what one read from a stream came to.
type step int

const (
	stepMore step = iota
	stepDone
	stepBroken
)

// resume calls next on a stream until that is done or fails, and opens the stream again whenever it breaks.
func resume[Stream io.Closer](ctx context.Context, retry Retry, open func(*retryBudget) (Stream, error), next func(Stream) (step, error)) error {
	for p := (retryBudget{left: retry}); ; {
		stream, err := open(&p)
		if err != nil {
			return err
		}
		opened, reads, last := time.Now(), 0, stepMore
		for ; last == stepMore && err == nil; reads++ {
			last, err = next(stream)
		}
		if stream.Close(); err != nil || last == stepDone {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A stream that breaks at once, time after time, is one outage.
		if reads > 1 || time.Since(opened) > longestPause {
			p = retryBudget{left: retry}
		}
		pause, again := p.afterFailure()
		if !again {
			return errBrokeOff
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}
