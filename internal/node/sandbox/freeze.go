package sandbox

import (
	"context"
	"os"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// freezeTimeout is how long a process may stay in a system call that cannot be interrupted.
const freezeTimeout = 10 * time.Second

// AwaitFrozen returns when the guest's order to freeze has reached every process.
func (s *Sandbox) AwaitFrozen() error {
	ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
	defer cancel()
	err := s.instance.AwaitFrozen(ctx)
	if err != nil && ctx.Err() != nil {
		err = api.Errorf(api.Unavailable, "a process of the sandbox is busy in the kernel and does not stop; try again")
	}
	return s.unlessGone(err)
}

// WhileFrozen calls f with the sandbox's scratch folder, while none of its processes runs.
func (s *Sandbox) WhileFrozen(ctx context.Context, f func(scratch *os.File) error) error {
	hold, err := s.Guest.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	// Without a freezer, the guest has stopped them by signals before it answered.
	if s.Features().Freezer {
		if err := s.AwaitFrozen(); err != nil {
			return err
		}
	}
	scratch, err := s.instance.OpenScratch()
	if err != nil {
		return s.unlessGone(err)
	}
	defer scratch.Close()
	return f(scratch)
}
