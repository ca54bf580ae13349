package lease

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// ErrEnded means that a sandbox has ended, and its files are being deleted.
var ErrEnded = errors.New("the sandbox has ended")

// A sandbox that has lost its guest is given so many pauses to go on disk, or to end.
const (
	settlePause = 100 * time.Millisecond
	settleTries = 100
)

// WithSettledFiles calls read with a sandbox whose files lie on the record's origin, and that no rollback changes
// meanwhile. Calls on the sandbox may wait for it. If the sandbox loses its guest under it, read is called again.
func (s *Service) WithSettledFiles(
	ctx context.Context, id string, read func(store.Sandbox, *sandbox.Sandbox) error,
) error {
	l := s.live.Get(id)
	if l == nil {
		return ErrEnded
	}
	for range settleTries {
		lostGuest := false
		err := l.withFiles(ctx, func(record store.Sandbox, files *provision.Sandbox) error {
			err := read(record, files.Sandbox)
			lostGuest = !files.Stopped() && !files.Alive()
			return err
		})
		if !isLive(l.Record()) {
			return ErrEnded
		} else if !lostGuest {
			return err
		}
		select {
		case <-time.After(settlePause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return guestclient.ErrGone
}
