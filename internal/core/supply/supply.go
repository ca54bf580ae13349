// Package supply gets a project a fresh sandbox: the one step that leases, jobs
// and workspace copies share.
package supply

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/capacity"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/host/cgroup"
	"github.com/sublet-sh/sublet/internal/host/ids"
	"github.com/sublet-sh/sublet/internal/host/image"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/host/pool"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Supply hands out sandboxes. It is safe for concurrent use.
type Supply struct {
	Projects *project.Directory
	Pool     *pool.Pool
	Image    *image.Image
	Space    ids.Space
	Cgroups  *cgroup.Tree
	Monitor  *capacity.Monitor
	// Volumes says whether scratch space has a hard limit.
	Volumes bool
	// These are the server's defaults.
	Standard            api.Resources
	StandardWorkspaceMB int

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
	return api.Features{RootUser: s.Space.Mode != ids.Single, WritableSystem: s.Image.WritableSystem, HardDiskLimit: s.Volumes}
}

// Spec returns how a project's sandboxes are launched when a call is silent.
func (s *Supply) Spec(ctx context.Context, project string) (jail.Spec, error) {
	policy, err := s.Projects.Policy(ctx, project)
	if err != nil {
		return jail.Spec{}, err
	}
	standard, _ := s.Bounds(policy.Limits)
	return jail.Spec{Image: s.Image, IDs: s.Space.Range(policy.Slot), Resources: standard, Volume: s.Volumes}, nil
}

// Take returns a sandbox in which nothing has run, with the given resources or,
// if they are zero, the project's standard ones. Pass it to [Supply.Discard] afterwards.
func (s *Supply) Take(ctx context.Context, project string, r api.Resources) (*jail.Jail, error) {
	standard, err := s.Spec(ctx, project)
	if err != nil {
		return nil, err
	}
	spec := standard
	spec.Resources = cmp.Or(r, standard.Resources)
	j, err := s.Pool.Take(ctx, spec, spec == standard)
	switch {
	case err == nil:
		s.Watch(j, spec.Resources)
	case ctx.Err() == nil && !store.IsFull(err):
		slog.Error("cannot start a sandbox", "error", err)
		err = api.Errorf(api.Unavailable, `the server cannot start a sandbox; its log and "sublet doctor" tell the operator why`)
	}
	return j, err
}

// Discard destroys a sandbox in the background.
func (s *Supply) Discard(j *jail.Jail) { s.Pool.Discard(j) }
