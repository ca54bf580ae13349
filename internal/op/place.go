package op

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/store"
)

// A route lists the nodes to try for a call, in order. A nil one is this node.
type route []*cluster.Peer

var here = route{nil}

func to(p *cluster.Peer) route {
	if p == nil || p.IsSelf() {
		return here
	}
	return route{p}
}

// route finds which node of a cluster should carry out a call.
func (o *Operation) route(ctx context.Context, c *Call, request reflect.Value) (route, error) {
	project := cmp.Or(c.Project, o.projectOf(request))
	switch r := request.Interface().(type) {
	case api.CreateSandboxRequest:
		if id, isLive := c.Sandboxes.LiveNamed(ctx, project, r.Name); isLive {
			owner, err := c.Cluster.Owner(ctx, project, id)
			return to(owner), err
		}
		names := provision.WorkspacesOf(r.Workspace, r.Mounts)
		return c.place(ctx, project, needs{
			key: r.IdempotencyKey, workspaces: names, snapshot: r.SnapshotID, image: r.Image,
			gVisor: c.wantsGVisor(ctx, project, r.Isolation),
		})
	case api.RunJobRequest:
		names := provision.WorkspacesOf(job.WorkspaceOf(c.Caller, r), r.Mounts)
		return c.place(ctx, project, needs{
			key: r.IdempotencyKey, workspaces: names, snapshot: r.SnapshotID, image: r.Image,
			gVisor: c.wantsGVisor(ctx, project, r.Isolation),
		})
	case api.SSHRunRequest:
		return c.place(ctx, project, needs{key: r.IdempotencyKey})
	case api.BuildImageRequest:
		return c.place(ctx, project, needs{
			key: r.IdempotencyKey, buildCache: true, gVisor: c.wantsGVisor(ctx, project, r.Isolation),
		})
	case api.InBuildContext:
		// The build has to follow its context, and may ask for gVisor.
		return c.place(ctx, project, needs{buildCache: true, streams: true, gVisor: true})
	case api.SSHAccessRequest:
		owner, err := c.Cluster.Owner(ctx, project, r.SandboxID)
		return to(owner), err
	case api.CreateWorkspaceRequest:
		if r.Path == "" { // a folder of the host is on the node that is asked
			return c.place(ctx, project, needs{workspaces: []string{r.Name}, gVisor: c.wantsGVisor(ctx, project, "")})
		}
	case api.WorkspaceArchiveRequest:
		return c.place(ctx, project, needs{
			workspaces: []string{r.Name}, streams: true, gVisor: c.wantsGVisor(ctx, project, ""),
		})
	}
	fromPath := func(name string) string {
		if !o.InPath(name) {
			return ""
		}
		return o.argument(request, name)
	}
	switch id := fromPath("sandbox_id") + fromPath("job_id"); {
	case c.Sandboxes.Has(id) || c.Jobs.Has(id):
	case id != "":
		owner, err := c.Cluster.Owner(ctx, project, id)
		return to(owner), err
	case strings.HasPrefix(o.Path, workspacePath):
		home, err := c.homeOf(ctx, "the workspace", store.WorkspaceNamed(project, fromPath("name")))
		return to(home), err
	case strings.HasPrefix(o.Path, projectImagePath) && (o.Effect != Reads || o.streams()):
		name, _ := catalog.NameOf(fromPath("image"))
		home, err := c.homeOf(ctx, "the image", store.BuiltImageNamed(project, name))
		if err == nil || o.Method != http.MethodDelete {
			return to(home), err
		}
	case strings.HasPrefix(o.Path, buildsPath):
		home, err := c.Cluster.Home(ctx, store.BuildCacheOf(project))
		return to(home), err
	case fromPath("snapshot_id") != "" && o.Effect != Reads:
		if home, err := c.Cluster.Home(ctx, store.SnapshotNamed(project, fromPath("snapshot_id"))); home == nil || !home.IsDown() {
			return to(home), err
		}
	}
	return here, nil
}

// needs are what ties a new sandbox or job to a node. Any may be empty.
type needs struct {
	key, snapshot, image string
	workspaces           []string
	// buildCache is set for what reads or fills the project's.
	buildCache bool
	// streams is set for a call whose body cannot be sent to a second node.
	streams bool
	// gVisor is set for what belongs on a node that has it, if any does.
	gVisor bool
}

// wantsGVisor reports whether a project's call that names an isolation, or none, is for gVisor.
func (c *Call) wantsGVisor(ctx context.Context, project string, named api.Isolation) bool {
	caller := c.Caller
	caller.Project = project
	wanted, _ := c.Provisioner.WantedIsolation(ctx, caller, named) // an error comes again when the call is carried out
	return wanted == api.IsolationGVisor
}

// place finds a node for new work: the one that has what it needs, or else this one if it has room, or else any that has.
func (c *Call) place(ctx context.Context, project string, n needs) (route, error) {
	if n.key != "" {
		// A repeat starts nothing, and goes to what the first call made.
		if key, err := c.Cluster.Store.Key(ctx, project, n.key); err == nil && time.Since(key.CreatedAt) <= store.KeyLifetime {
			owner, err := c.Cluster.Owner(ctx, project, key.Object)
			return to(owner), err
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	home, err := c.tiedTo(ctx, project, n)
	switch {
	case err != nil:
		return nil, err
	case home != nil:
		return to(home), nil
	case n.gVisor:
		if nodes, err := c.placeWithGVisor(ctx, n); nodes != nil || err != nil {
			return nodes, err
		}
	}
	switch {
	case c.Cluster.Reserve(ctx) || cluster.Forwarded(ctx) && n.streams:
		return here, nil
	case cluster.Forwarded(ctx):
		return nil, store.ErrRaced // with what has taken the room since its last beat
	}
	others, err := c.Cluster.WithRoom(ctx)
	return append(others, nil), err
}

// placeWithGVisor is [Call.place] among the nodes that have gVisor. It returns nil if none does.
func (c *Call) placeWithGVisor(ctx context.Context, n needs) (route, error) {
	hasIt, forwarded := c.Cluster.Work.HasGVisor(), cluster.Forwarded(ctx)
	if hasIt && (c.Cluster.Reserve(ctx) || forwarded && n.streams) {
		return here, nil
	}
	others, err := c.Cluster.WithGVisor(ctx)
	withRoom := slices.DeleteFunc(slices.Clone(others), func(p *cluster.Peer) bool { return !p.Room })
	switch {
	case err != nil || !hasIt && len(others) == 0:
		return nil, err
	case forwarded && (!hasIt || len(withRoom) > 0):
		return nil, store.ErrRaced
	case hasIt: // if all are full, the call waits here
		return append(withRoom, nil), nil
	case len(withRoom) > 0:
		return withRoom, nil
	}
	return others, nil
}

// tiedTo returns the only node on which work can start, or nil if any will do.
func (c *Call) tiedTo(ctx context.Context, project string, n needs) (home *cluster.Peer, err error) {
	if n.buildCache {
		return c.Cluster.Home(ctx, store.BuildCacheOf(project))
	}
	if home, err = c.homeOfWorkspaces(ctx, project, n.workspaces); err != nil {
		return nil, err
	}
	if n.snapshot != "" {
		second, err := c.homeOf(ctx, "the snapshot", store.SnapshotNamed(project, n.snapshot))
		if home != nil && second != nil && home.Name != second.Name {
			err = api.Errorf(api.Conflict, "the workspace is on the node %s and the snapshot on %s, and neither can move; use a new workspace, or take the snapshot of a sandbox that has this one", home.Name, second.Name)
		}
		return cmp.Or(home, second), err
	}
	name, _ := catalog.NameOf(n.image)
	if n.image == "" || name == image.Host {
		return home, nil
	}
	if builder, err := c.homeOf(ctx, "the image", store.BuiltImageNamed(project, name)); builder != nil || err != nil {
		if home != nil && builder != nil && home.Name != builder.Name {
			err = api.Errorf(api.Conflict, "the workspace is on the node %s and the built image on %s, and neither "+
				"can move; use a new workspace or none", home.Name, builder.Name)
		}
		return builder, err
	}
	if home != nil && !home.IsSelf() {
		return home, nil
	}
	// A pulled image does not pin the sandbox to this node, because any node can pull it. An imported image does.
	if record, err := c.Cluster.Store.Image(ctx, name); err == nil && !record.Imported {
		return home, nil
	}
	importer, err := c.homeOf(ctx, "the image", c.Cluster.Store.ImportNamed(name))
	if home != nil && importer != nil && !importer.IsSelf() { // a registry may have something else of that name
		err = api.Errorf(api.Conflict, "the workspace is on the node %s and the imported image on %s; import it on %[1]s too, or use a new workspace or none", home.Name, importer.Name)
	}
	return cmp.Or(home, importer), err
}

// homeOfWorkspaces returns the one node that has those of the workspaces that exist, or nil if none does.
func (c *Call) homeOfWorkspaces(ctx context.Context, project string, names []string) (*cluster.Peer, error) {
	var home *cluster.Peer
	var first string
	for _, name := range names {
		other, err := c.homeOf(ctx, "the workspace", store.WorkspaceNamed(project, name))
		switch {
		case err != nil:
			return nil, err
		case home == nil:
			home = other
			first = name
		case other != nil && other.Name != home.Name:
			return nil, api.Errorf(api.Conflict, "the workspace %s is on the node %s and the workspace %s on %s, "+
				"and neither can move; use workspaces of one node, or new ones", first, home.Name, name, other.Name)
		}
	}
	return home, nil
}

// homeOf refuses a thing whose node is down.
func (c *Call) homeOf(ctx context.Context, what string, t store.Thing) (*cluster.Peer, error) {
	home, err := c.Cluster.Home(ctx, t)
	if home != nil && home.IsDown() {
		return nil, cluster.Absent(what, home.Name)
	}
	return home, err
}
