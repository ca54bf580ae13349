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
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/node/pool"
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
	Volumes  Volumes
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
		Sudo: host.Sudo, Pause: s.Cgroups.Freezes(), HardDiskLimit: s.Volumes == AlwaysVolumes,
	}
}

// Spec returns how a project's sandboxes are launched when a call is silent.
func (s *Supply) Spec(ctx context.Context, project string) (jail.Spec, error) {
	policy, err := s.Projects.Policy(ctx, project)
	if err != nil {
		return jail.Spec{}, err
	}
	standard, _ := s.Bounds(policy.Limits)
	spec := jail.Spec{Image: s.Catalog.Host, IDs: s.Space.Range(policy.Slot), Resources: standard, Rootless: s.Space.Mode != ids.Root}
	if s.Volumes == AlwaysVolumes {
		spec.Volume, spec.LeaveFree = true, s.Monitor.Disk
	}
	return spec, nil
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
	defaults := spec.Resources
	spec.Resources = cmp.Or(o.Resources, defaults)
	if o.AsServer && spec.Rootless {
		spec.IDs = spec.IDs.Lend(guestapi.UserID)
	}
	var release func()
	if spec.Image, release, err = s.Catalog.Open(ctx, o.Origin, spec.IDs); err != nil {
		return nil, err
	}
	defer release()
	// A snapshot is often used only once, so it gets no spares from its first use.
	request := pool.Request{Spec: spec, Project: o.Project, Standard: o.Origin.Snapshot == "" && spec.Resources == defaults}
	j, err := s.takeWithScratch(ctx, request, spec.DiskMB != defaults.DiskMB)
	switch {
	case err == nil:
		s.Watch(j, spec.Resources)
	case errors.Is(err, jail.ErrDisplaced) && o.Origin.Snapshot != "":
		err = api.Errorf(api.InvalidArgument, "the snapshot has a link or a file in the place of a folder that holds a mount, such as /home; take another, with that folder left where it is")
	case errors.Is(err, disk.ErrNoRoom):
		err = noRoomError(spec.DiskMB)
	case ctx.Err() == nil && !store.IsFull(err):
		slog.ErrorContext(ctx, "cannot start a sandbox", "project", o.Project, "error", err)
		err = api.Errorf(api.Unavailable, `the server cannot start a sandbox; its log and "sublet doctor" tell the operator why`)
	}
	return j, err
}

// Discard destroys a sandbox in the background.
func (s *Supply) Discard(j *jail.Jail) { s.Pool.Discard(j) }
