package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/op"
)

var templateRoutes = family{
	"POST /sandboxes/{id}/snapshots":  (*order).snapshot,
	"GET /snapshots":                  (*order).listSnapshots,
	"DELETE /templates/{template...}": (*order).deleteSnapshot,
}

func (o *order) templateOf(s api.Sandbox) string {
	if standard, _ := catalog.NameOf(o.Defaults.Image); s.SnapshotID == "" && s.Image == standard {
		return catalog.BaseTemplate
	}
	return cmp.Or(s.SnapshotID, s.Image)
}

func (o *order) ourName(name string) string { return catalog.SnapshotNameIn(o.Project, name) }

func (o *order) snapshotsNamed(ctx context.Context, name, sandbox string) ([]api.Snapshot, error) {
	const longestName = 128
	if len(name) > longestName {
		return nil, nil
	}
	return everyPage(func(page api.Page) (api.List[api.Snapshot], error) {
		return op.Invoke[api.List[api.Snapshot]](ctx, o.Call, "list_snapshots", api.ListSnapshotsRequest{InProject: o.inProject(), SandboxID: sandbox, Name: name, Page: page})
	})
}

func (o *order) inProject() api.InProject { return api.InProject{ProjectID: o.Project} }

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

// snapshotInfoOf lets a name stand for its snapshot, as a template's does for its newest build.
func (o *order) snapshotInfoOf(s api.Snapshot) snapshotInfo {
	if s.Name == "" {
		return snapshotInfo{s.SnapshotID, []string{}}
	}
	name := o.Project + "/" + s.Name
	if !strings.Contains(s.Name, ":") {
		name += catalog.DefaultTag
	}
	return snapshotInfo{name, []string{name}}
}

func (o *order) snapshot(ctx context.Context) (int, any, error) {
	var body struct {
		Name string `json:"name"`
	}
	if err := decode(o.body, &body); err != nil {
		return 0, nil, err
	}
	taken, err := op.Invoke[api.Snapshot](ctx, o.Call, "rent_snapshot_sandbox", api.SnapshotRequest{InSandbox: o.InSandbox, Name: o.ourName(body.Name)})
	return http.StatusCreated, o.snapshotInfoOf(taken), err
}

func (o *order) listSnapshots(ctx context.Context) (int, any, error) {
	query, sandbox := o.request.URL.Query(), ""
	if id := query.Get("sandboxID"); id != "" {
		sandbox = ourID(id).SandboxID
	}
	all, err := o.snapshotsNamed(ctx, "", sandbox)
	if err != nil {
		return 0, nil, err
	}
	wanted, seen := o.ourName(query.Get("name")), map[string]bool{}
	all = slices.DeleteFunc(all, func(s api.Snapshot) bool {
		superseded := s.Name != "" && seen[s.Name]
		seen[s.Name] = true
		return superseded || wanted != "" && wanted != s.SnapshotID && wanted != s.Name && !strings.HasPrefix(s.Name, wanted+":")
	})
	all, err = onePage(o, all, func(s api.Snapshot) string { return s.SnapshotID }, older)
	return http.StatusOK, mapped(all, o.snapshotInfoOf), err
}

// deleteSnapshot deletes all of a name, or an older one would take its place.
func (o *order) deleteSnapshot(ctx context.Context) (int, any, error) {
	name := o.ourName(o.request.PathValue("template"))
	all, err := o.snapshotsNamed(ctx, name, "")
	if err == nil && (name == "" || len(all) == 0) {
		err = api.Errorf(api.NotFound, "the project has no snapshot of that id or name")
	}
	for i := 0; i < len(all) && err == nil; i++ {
		_, err = op.Invoke[api.Snapshot](ctx, o.Call, "delete_snapshot", api.InSnapshot{InProject: o.inProject(), SnapshotID: all[i].SnapshotID})
	}
	return http.StatusNoContent, nil, err
}
