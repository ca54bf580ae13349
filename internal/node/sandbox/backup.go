package sandbox

import (
	"context"
	"log/slog"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// WhileFrozenIfPossible is [Sandbox.WhileFrozen], but a sandbox that cannot be stopped is read as it runs.
func (s *Sandbox) WhileFrozenIfPossible(ctx context.Context, f func(scratch *os.File) error) error {
	called := false
	err := s.WhileFrozen(ctx, func(scratch *os.File) error {
		called = true
		return f(scratch)
	})
	if called || ctx.Err() != nil || !s.Alive() {
		return err
	}
	slog.Warn("a sandbox does not stand still, and is copied as it runs", "folder", s.Name, "because", err)
	return s.WithScratch(f)
}

// MarkRestored makes a folder, whose scratch space has the given ids, that of a sandbox in which nothing runs.
func MarkRestored(folder string, owner ids.Range) error {
	return savedState{Protocol: guestapi.Version, IDs: owner.String()}.write(folder, false)
}
