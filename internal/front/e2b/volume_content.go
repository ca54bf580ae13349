package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/store"
)

const volumeContentPath = "/volumecontent/"

// A volumeCall is one request for a volume's files, which has that volume's token.
type volumeCall struct {
	op.Call
	api.AtWorkspacePath
	gate     *front.Gate
	request  *http.Request
	response http.ResponseWriter
	query    url.Values
	// answered is set once the reply has begun, here or on another node.
	answered bool
}

type volumeRoute func(*volumeCall, context.Context) (int, any, error)

func (s *server) registerVolumeContent(mux *http.ServeMux) {
	for pattern, serve := range map[string]volumeRoute{
		"GET /dir":     (*volumeCall).list,
		"POST /dir":    (*volumeCall).makeDir,
		"GET /file":    (*volumeCall).download,
		"PUT /file":    (*volumeCall).upload,
		"GET /path":    (*volumeCall).stat,
		"PATCH /path":  (*volumeCall).setAccess,
		"DELETE /path": (*volumeCall).remove,
	} {
		method, path, _ := strings.Cut(pattern, " ")
		for _, base := range []string{"", "/e2b"} {
			mux.Handle(method+" "+base+volumeContentPath+"{volume}"+path, s.inVolume(serve))
		}
	}
}

// volumeHost serves volumes' files at api.DOMAIN, where the SDK looks for them unless E2B_VOLUME_API_URL is set.
func (s *server) volumeHost(next http.Handler) http.Handler {
	content := http.NewServeMux()
	s.registerVolumeContent(content)
	hostname := func(host string) string { return (&url.URL{Host: host}).Hostname() }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, volumeContentPath) &&
			strings.EqualFold(hostname(r.Host), "api."+hostname(s.Ports.Domain())) {
			content.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (s *server) inVolume(serve volumeRoute) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, err := s.admitToVolume(w, r)
		if err != nil {
			writeFailure(w, failureOf(r.Context(), err))
			return
		}
		status, result, err := serve(v, r.Context())
		if !v.answered {
			reply(w, r, status, result, err)
		} else if err != nil {
			panic(http.ErrAbortHandler) // so that no client takes half a file for a whole one
		}
	})
}

func (s *server) admitToVolume(w http.ResponseWriter, r *http.Request) (*volumeCall, error) {
	id := store.WorkspacePrefix + r.PathValue("volume")
	caller, name, err := s.Ports.WorkspaceHolder(r.Context(), id, front.BearerToken(r))
	if refusal := s.TurnAway(r.Context(), caller, err); refusal != nil {
		return nil, refusal
	}
	if refusal := s.Pace(caller); refusal != nil {
		return nil, refusal
	}
	caller.Defaults.RefuseMarks = true
	v := &volumeCall{
		Call: op.Call{Services: s.Services, Caller: caller},
		gate: s.Gate, request: r, response: w, query: r.URL.Query(),
	}
	v.ProjectID, v.Name, v.WorkspaceID, v.Path = caller.Project, name, id, v.query.Get("path")
	return v, nil
}

type volumeEntry struct {
	Name   string    `json:"name"`
	Type   string    `json:"type"`
	Path   string    `json:"path"`
	Size   int64     `json:"size"`
	Mode   uint64    `json:"mode"`
	UID    int       `json:"uid"`
	GID    int       `json:"gid"`
	Atime  time.Time `json:"atime"`
	Mtime  time.Time `json:"mtime"`
	Ctime  time.Time `json:"ctime"`
	Target string    `json:"target,omitempty"`
}

var volumeFileTypes = map[string]string{api.TypeFile: "file", api.TypeDir: "directory", api.TypeSymlink: "symlink"}

func volumeEntryOf(f api.FileInfo) volumeEntry {
	mode, _ := strconv.ParseUint(f.Mode, 8, 12)
	return volumeEntry{
		Name: f.Name, Type: cmp.Or(volumeFileTypes[f.Type], "unknown"), Path: f.Path, Size: f.Size, Target: f.Target,
		Mode: mode, UID: *cmp.Or(f.UID, new(int)), GID: *cmp.Or(f.GID, new(int)),
		Atime: f.AccessedAt, Mtime: f.ModifiedAt, Ctime: f.ChangedAt,
	}
}

// number returns a number of the query, or nil if there is none.
func (v *volumeCall) number(name string) (*int, error) {
	if v.query.Get(name) == "" {
		return nil, nil //nolint:nilnil // it is optional
	}
	n, err := strconv.ParseUint(v.query.Get(name), 10, 31)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "%s must be a whole number that is not negative", name)
	}
	return new(int(n)), nil
}

// A volumeAccess is [api.FileAccess] with its mode as a number.
type volumeAccess struct {
	UID  *int `json:"uid"`
	GID  *int `json:"gid"`
	Mode *int `json:"mode"`
}

func (a volumeAccess) ours() api.FileAccess {
	access := api.FileAccess{UID: a.UID, GID: a.GID}
	if a.Mode != nil {
		access.Mode = fmt.Sprintf("%04o", *a.Mode)
	}
	return access
}

// creation returns what the query says of a new file or folder.
func (v *volumeCall) creation() (access api.FileAccess, force bool, err error) {
	uid, uidErr := v.number("uid")
	gid, gidErr := v.number("gid")
	mode, modeErr := v.number("mode")
	force, forceErr := strconv.ParseBool(cmp.Or(v.query.Get("force"), "false"))
	if forceErr != nil {
		forceErr = api.Errorf(api.InvalidArgument, "force must be true or false")
	}
	return volumeAccess{uid, gid, mode}.ours(), force, errors.Join(uidErr, gidErr, modeErr, forceErr)
}

func (v *volumeCall) stat(ctx context.Context) (int, any, error) {
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "stat_workspace_file", v.AtWorkspacePath)
	return http.StatusOK, volumeEntryOf(f), err
}

func (v *volumeCall) list(ctx context.Context) (int, any, error) {
	depth, err := v.number("depth")
	if err != nil {
		return 0, nil, err
	}
	request := api.ListWorkspaceFolderRequest{AtWorkspacePath: v.AtWorkspacePath}
	if depth != nil {
		request.Depth = min(*depth, deepest)
	}
	listing, err := op.Invoke[api.Listing](ctx, v.Call, "list_workspace_folder", request)
	return http.StatusOK, mapped(listing.Entries, volumeEntryOf), err
}

func (v *volumeCall) makeDir(ctx context.Context) (int, any, error) {
	access, force, err := v.creation()
	if err != nil {
		return 0, nil, err
	}
	request := api.MakeWorkspaceFolderRequest{AtWorkspacePath: v.AtWorkspacePath, FileAccess: access, Parents: force}
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "make_workspace_folder", request)
	return http.StatusCreated, volumeEntryOf(f), err
}

func (v *volumeCall) setAccess(ctx context.Context) (int, any, error) {
	body, release, refusal := v.gate.ReadJSON(v.response, v.request, v.Project)
	defer release()
	if refusal != nil {
		return 0, nil, refusal
	}
	var access volumeAccess
	if err := decode(body, &access); err != nil {
		return 0, nil, err
	}
	request := api.SetWorkspaceFileAccessRequest{AtWorkspacePath: v.AtWorkspacePath, FileAccess: access.ours()}
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "set_workspace_file_access", request)
	return http.StatusOK, volumeEntryOf(f), err
}

func (v *volumeCall) remove(ctx context.Context) (int, any, error) {
	removed, err := op.Invoke[api.Removed](ctx, v.Call, "remove_workspace_file", v.AtWorkspacePath)
	if err == nil && !removed.Existed {
		err = api.Errorf(api.NotFound, "path does not exist in the volume")
	}
	return http.StatusNoContent, nil, err
}

func (v *volumeCall) download(ctx context.Context) (int, any, error) {
	body := &attachment{ResponseWriter: v.response, name: v.Path}
	relay := &relayStream{stream: stream{Writer: body}, response: v.response, request: v.request}
	v.Stream = relay
	request := api.DownloadWorkspaceFileRequest{AtWorkspacePath: v.AtWorkspacePath, Mask: true}
	_, err := op.Invoke[struct{}](ctx, v.Call, "download_workspace_file", request)
	v.answered = relay.relayed || body.started
	return http.StatusOK, nil, err
}

func (v *volumeCall) upload(ctx context.Context) (int, any, error) {
	access, force, err := v.creation()
	if err != nil {
		return 0, nil, err
	}
	body := relayedBody(v.response, v.request)
	v.Stream = body
	request := api.UploadWorkspaceFileRequest{AtWorkspacePath: v.AtWorkspacePath, FileAccess: access, OnlyNew: !force}
	f, err := op.Invoke[api.FileInfo](ctx, v.Call, "upload_workspace_file", request)
	v.answered = body.relayed
	return http.StatusCreated, volumeEntryOf(f), err
}
