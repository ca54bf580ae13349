// Package supply gets a project a fresh sandbox: the one step that leases, jobs
// and workspace copies share.
package supply

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/host/ids"
	"github.com/sublet-sh/sublet/internal/host/image"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/host/pool"
)

// A Supply hands out sandboxes. It is safe for concurrent use.
type Supply struct {
	Projects *project.Directory
	Pool     *pool.Pool
	Image    *image.Image
	Space    ids.Space

	tools atomic.Pointer[[]string]
}

// CheckImage refuses the name of an image that does not exist.
func (s *Supply) CheckImage(name string) error {
	if name != s.Image.Name {
		return api.Errorf(api.Unsupported, "image can only be %q on this server; leave it out", s.Image.Name)
	}
	return nil
}

// Features says what this server's sandboxes can do.
func (s *Supply) Features() api.Features {
	return api.Features{RootUser: s.Space.Mode != ids.Single, WritableSystem: s.Image.WritableSystem}
}

// Spec returns how a project's sandboxes are launched.
func (s *Supply) Spec(ctx context.Context, project string) (jail.Spec, error) {
	policy, err := s.Projects.Policy(ctx, project)
	if err != nil {
		return jail.Spec{}, err
	}
	return jail.Spec{Image: s.Image, IDs: s.Space.Range(policy.Slot)}, nil
}

// Take returns a sandbox in which nothing has run. Pass it to [Supply.Discard] afterwards.
func (s *Supply) Take(ctx context.Context, project string) (*jail.Jail, error) {
	spec, err := s.Spec(ctx, project)
	if err != nil {
		return nil, err
	}
	j, err := s.Pool.Take(ctx, spec)
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot start a sandbox", "error", err)
		err = api.Errorf(api.Unavailable, `the server cannot start a sandbox; its log and "sublet doctor" tell the operator why`)
	}
	return j, err
}

// Discard destroys a sandbox in the background.
func (s *Supply) Discard(j *jail.Jail) { s.Pool.Discard(j) }
