package sandbox

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
)

// freezeTimeout is how long a process may stay in a system call that cannot be interrupted.
const freezeTimeout = 10 * time.Second

// AwaitFrozen returns when the guest's order to freeze has reached every process.
// Without a freezer, the guest has stopped them by signals before it answered.
func (s *Sandbox) AwaitFrozen() error {
	if !s.Features().Freezer {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
	defer cancel()
	err := s.instance.AwaitFrozen(ctx)
	if err != nil && ctx.Err() != nil {
		err = api.Errorf(api.Unavailable, "a process of the sandbox is busy in the kernel and does not stop; try again")
	}
	return s.unlessGone(err)
}

// CanThaw reports whether the guest of a frozen sandbox still lives.
func (s *Sandbox) CanThaw() bool {
	s.instance.FinishDying()
	conn, err := guestclient.Connect(s.folder)
	if err == nil {
		conn.Close()
	}
	return !errors.Is(err, guestclient.ErrGone)
}

// WhileFrozen calls f with the sandbox's scratch folder, while none of its processes runs.
func (s *Sandbox) WhileFrozen(ctx context.Context, f func(scratch *os.File) error) error {
	if s.stopped {
		return s.WithScratch(f)
	}
	hold, err := s.Guest.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	if err := s.AwaitFrozen(); err != nil {
		return err
	}
	return s.WithScratch(f)
}

// WithScratch calls f with the sandbox's scratch folder. A stopped one must not be restarted meanwhile.
func (s *Sandbox) WithScratch(f func(scratch *os.File) error) error {
	if s.stopped && !s.Features().Volume {
		if err := os.MkdirAll(s.Path(rootfs.Scratch), 0o700); err != nil { // a rollback leaves none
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
