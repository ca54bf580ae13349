package sandbox

import (
	"cmp"
	"context"
	"errors"
	"path"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// Cover hides those paths that still show in the foreign folder at a place, which is "" for /work.
// After an error, run nothing more in the sandbox.
func (s *Sandbox) Cover(ctx context.Context, at string, covers runtime.Covers) error {
	at = cmp.Or(at, s.WorkDir())
	err := s.instance.Cover(at, covers)
	switch {
	case !s.Alive():
		return nil
	case errors.Is(err, runtime.ErrOutOfReach):
		return s.checkCovered(ctx, at, covers)
	}
	return err
}

// checkCovered refuses a sandbox that sees a path which this server cannot cover.
func (s *Sandbox) checkCovered(ctx context.Context, at string, covers runtime.Covers) error {
	// The server of such a guest hid nothing, and its sandboxes go on as they began.
	if s.Guest.Version() < 2 {
		return nil
	}
	for _, name := range covers.Paths() {
		name = path.Join(at, name)
		seen, err := s.Guest.Stat(ctx, api.AtPath{Path: name, User: "user", Sudo: true})
		switch code := api.CodeOf(err); {
		case code == api.NotFound || code == api.PermissionDenied:
		case err != nil:
			return err
		case !seen.ModifiedAt.Equal(runtime.CoverTime):
			return api.Errorf(api.Conflict, "%.256q is to be hidden, and a server that runs as an ordinary user "+
				"cannot do that in a sandbox from before its restart; use a new sandbox", name)
		}
	}
	return nil
}
