package e2b

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/store"
)

var volumeRoutes = family{
	"POST /volumes":            (*order).createVolume,
	"GET /volumes":             (*order).listVolumes,
	"GET /volumes/{volume}":    (*order).getVolume,
	"DELETE /volumes/{volume}": (*order).deleteVolume,
}

// isVolume leaves out the workspaces that are folders of the host, or hold logins.
func isVolume(w api.Workspace) bool { return w.Path == "" && !w.Credentials }

type volume struct {
	VolumeID string `json:"volumeID"`
	Name     string `json:"name"`
}

func volumeOf(w api.Workspace) volume {
	return volume{strings.TrimPrefix(w.WorkspaceID, store.WorkspacePrefix), w.Name}
}

// A volumeHandle is what the SDK needs in order to reach a volume's files.
type volumeHandle struct {
	volume
	Token string `json:"token"`
	// Domain is never empty, or the SDK would send the token to E2B's cloud.
	Domain string `json:"domain"`
}

func (o *order) volumeHandleOf(w api.Workspace) volumeHandle {
	return volumeHandle{volumeOf(w), o.Ports.WorkspaceKey(o.Caller, w.WorkspaceID), o.Ports.Domain()}
}

func (o *order) inWorkspace(name string) api.InWorkspace {
	return api.InWorkspace{InProject: o.inProject(), Name: name}
}

func (o *order) createVolume(ctx context.Context) (int, any, error) {
	var body struct {
		Name string `json:"name"`
	}
	if err := decode(o.body, &body); err != nil {
		return 0, nil, err
	}
	request := api.CreateWorkspaceRequest{InWorkspace: o.inWorkspace(body.Name), OnlyNew: true}
	created, err := op.Invoke[api.Workspace](ctx, o.Call, "create_workspace", request)
	return http.StatusCreated, o.volumeHandleOf(created), err
}

func (o *order) volumes(ctx context.Context) ([]api.Workspace, error) {
	all, err := everyPage(func(page api.Page) (api.List[api.Workspace], error) {
		request := api.ListInProjectRequest{InProject: o.inProject(), Page: page}
		return op.Invoke[api.List[api.Workspace]](ctx, o.Call, "list_workspaces", request)
	})
	return slices.DeleteFunc(all, func(w api.Workspace) bool { return !isVolume(w) }), err
}

func (o *order) listVolumes(ctx context.Context) (int, any, error) {
	all, err := o.volumes(ctx)
	return http.StatusOK, mapped(all, volumeOf), err
}

// namedVolume returns the volume whose id is in the path.
func (o *order) namedVolume(ctx context.Context) (api.Workspace, error) {
	all, err := o.volumes(ctx)
	if err != nil {
		return api.Workspace{}, err
	}
	i := slices.IndexFunc(all, func(w api.Workspace) bool {
		return volumeOf(w).VolumeID == o.request.PathValue("volume")
	})
	if i < 0 {
		return api.Workspace{}, api.Errorf(api.NotFound, "the project has no volume of that id")
	}
	return all[i], nil
}

func (o *order) getVolume(ctx context.Context) (int, any, error) {
	w, err := o.namedVolume(ctx)
	return http.StatusOK, o.volumeHandleOf(w), err
}

func (o *order) deleteVolume(ctx context.Context) (int, any, error) {
	w, err := o.namedVolume(ctx)
	if err == nil {
		_, err = op.Invoke[api.Workspace](ctx, o.Call, "delete_workspace", o.inWorkspace(w.Name))
	}
	return http.StatusNoContent, nil, err
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// mountsOf refuses a volume that does not exist, which the operation would make.
func (o *order) mountsOf(ctx context.Context, wanted []volumeMount) ([]api.Mount, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	all, err := o.volumes(ctx)
	if err != nil {
		return nil, err
	}
	var mounts []api.Mount
	for _, m := range wanted {
		if !slices.ContainsFunc(all, func(w api.Workspace) bool { return w.Name == m.Name }) {
			return nil, api.Errorf(api.InvalidArgument,
				"the volume %.64q was not found; make it with Volume.create", m.Name)
		}
		mounts = append(mounts, api.Mount{Workspace: m.Name, Path: path.Clean(m.Path)})
	}
	return mounts, nil
}

func volumeMountOf(m api.Mount) volumeMount { return volumeMount{m.Workspace, m.Path} }
