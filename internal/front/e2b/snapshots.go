package e2b

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/op"
)

var snapshotRoutes = family{
	"POST /sandboxes/{id}/snapshots": (*order).snapshot,
	"GET /snapshots":                 (*order).listSnapshots,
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
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := decode(o.body, &body); err != nil {
		return 0, nil, err
	}
	memory, err := o.copiesMemory(ctx, body.Memory)
	if err != nil {
		return 0, nil, err
	}
	request := api.SnapshotRequest{InSandbox: o.InSandbox, Name: o.ourName(body.Name), Memory: memory}
	taken, err := op.Invoke[api.Snapshot](ctx, o.Call, "rent_snapshot_sandbox", request)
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

// deleteSnapshots deletes all of a name, or an older one would take its place.
func (o *order) deleteSnapshots(ctx context.Context, name string) (found bool, err error) {
	if name == "" {
		return false, nil
	}
	all, err := o.snapshotsNamed(ctx, name, "")
	for i := 0; i < len(all) && err == nil; i++ {
		at := api.InSnapshot{InProject: o.inProject(), SnapshotID: all[i].SnapshotID}
		_, err = op.Invoke[api.Snapshot](ctx, o.Call, "delete_snapshot", at)
	}
	return len(all) > 0, err
}
