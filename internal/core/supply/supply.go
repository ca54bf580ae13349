// Package supply gets a project a fresh sandbox: the one step that leases, jobs
// and workspace copies share.
package supply

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/capacity"
	"github.com/sublet-sh/sublet/internal/core/catalog"
	"github.com/sublet-sh/sublet/internal/core/cluster"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/cgroup"
	"github.com/sublet-sh/sublet/internal/host/ids"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/host/pool"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Supply hands out sandboxes. It is safe for concurrent use.
type Supply struct {
	Projects *project.Directory
	Pool     *pool.Pool
	Catalog  *catalog.Catalog
	Space    ids.Space
	Cgroups  *cgroup.Tree
	Monitor  *capacity.Monitor
	Cluster  *cluster.Member
	// Volumes says whether scratch space has a hard limit.
	Volumes bool
	// These are the server's defaults.
	Standard            api.Resources
	StandardWorkspaceMB int

	tools sync.Map // of []string, by the image's layer
}

// Features says what this server's sandboxes can do, when they start from an origin.
func (s *Supply) Features(origin store.Origin) api.Features {
	host := s.Catalog.Host
	return api.Features{
		RootUser: s.Space.Mode != ids.Single, WritableSystem: host.WritableSystem || origin.Layer != "",
		Sudo: host.Sudo, Pause: s.Cgroups.Freezes(), HardDiskLimit: s.Volumes,
	}
}

// Spec returns how a project's sandboxes are launched when a call is silent.
func (s *Supply) Spec(ctx context.Context, project string) (jail.Spec, error) {
	policy, err := s.Projects.Policy(ctx, project)
	if err != nil {
		return jail.Spec{}, err
	}
	standard, _ := s.Bounds(policy.Limits)
	return jail.Spec{Image: s.Catalog.Host, IDs: s.Space.Range(policy.Slot), Resources: standard, Volume: s.Volumes, Rootless: s.Space.Mode != ids.Root}, nil
}

// An Order describes a sandbox. All but its project may be zero, for the standard one.
type Order struct {
	Project   string
	Origin    store.Origin
	Resources api.Resources
	// AsServer gives its user the server's own id, where that is not root's.
	AsServer bool
}

// Take returns a sandbox in which nothing has run. Pass it to [Supply.Discard] afterwards.
func (s *Supply) Take(ctx context.Context, o Order) (*jail.Jail, error) {
	spec, err := s.Spec(ctx, o.Project)
	if err != nil {
		return nil, err
	}
	// Only a standard sandbox gets spares from its first use, and a snapshot is often used only once.
	standard := o.Origin.Snapshot == "" && cmp.Or(o.Resources, spec.Resources) == spec.Resources
	if spec.Resources = cmp.Or(o.Resources, spec.Resources); o.AsServer && spec.Rootless {
		spec.IDs = spec.IDs.Lend(wire.UserID)
	}
	var release func()
	if spec.Image, release, err = s.Catalog.Open(ctx, o.Origin, spec.IDs); err != nil {
		return nil, err
	}
	defer release()
	j, err := s.Pool.Take(ctx, spec, standard)
	switch {
	case err == nil:
		s.Watch(j, spec.Resources)
	case errors.Is(err, jail.ErrDisplaced) && o.Origin.Snapshot != "":
		err = api.Errorf(api.InvalidArgument, "the snapshot has a link or a file in the place of a folder that holds a mount, such as /home; take another, with that folder left where it is")
	case ctx.Err() == nil && !store.IsFull(err):
		slog.ErrorContext(ctx, "cannot start a sandbox", "project", o.Project, "error", err)
		err = api.Errorf(api.Unavailable, `the server cannot start a sandbox; its log and "sublet doctor" tell the operator why`)
	}
	return j, err
}

// Discard destroys a sandbox in the background.
func (s *Supply) Discard(j *jail.Jail) { s.Pool.Discard(j) }
