package e2e

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// E2B's volumes rest on these operations, and their tests cover the rest.
func TestFilesOfAWorkspaceNeedNoSandbox(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	ctx, in := t.Context(), api.InWorkspace{InProject: s.project, Name: "kept"}
	at := api.AtWorkspacePath{InWorkspace: in, Path: "folder/file"}
	upload := api.UploadWorkspaceFileRequest{AtWorkspacePath: at}
	refused(t, errorOf(s.UploadWorkspaceFile(ctx, upload, strings.NewReader("x"))), api.NotFound, "no workspace")

	first := must(s.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: in}))(t)
	must(s.UploadWorkspaceFile(ctx, upload, strings.NewReader("content")))(t)
	access := api.SetWorkspaceFileAccessRequest{AtWorkspacePath: at, FileAccess: api.FileAccess{Mode: "0750"}}
	equal(t, "its mode", must(s.SetWorkspaceFileAccess(ctx, access))(t).Mode, "0750")
	seen := s.job(t, api.RunJobRequest{Command: "stat -c '%U %a' folder/file", Workspace: in.Name})
	equal(t, "as a job sees it", seen.Output, "user 750\n")
	body := must(s.DownloadWorkspaceFile(ctx, api.DownloadWorkspaceFileRequest{AtWorkspacePath: at}))(t)
	defer body.Close()
	equal(t, "its content", string(must(io.ReadAll(body))(t)), "content")

	s.job(t, api.RunJobRequest{Command: "ln -s missing/../../tmp/lost astray", Workspace: in.Name})
	astray := api.UploadWorkspaceFileRequest{AtWorkspacePath: api.AtWorkspacePath{InWorkspace: in, Path: "astray"}}
	refused(t, errorOf(s.UploadWorkspaceFile(ctx, astray, strings.NewReader("x"))), api.InvalidArgument, "leaves the workspace")

	eventually(t, "it is deleted", func() bool { return errorOf(s.DeleteWorkspace(ctx, in)) == nil })
	must(s.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: in}))(t)
	upload.WorkspaceID = first.WorkspaceID
	refused(t, errorOf(s.UploadWorkspaceFile(ctx, upload, strings.NewReader("x"))), api.NotFound, "another id")
}

func TestMoreUploadsThanRunAtOnceWaitTheirTurn(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	ctx, in := t.Context(), api.InWorkspace{InProject: s.project, Name: "kept"}
	must(s.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: in}))(t)
	var uploads sync.WaitGroup
	for n := range 100 {
		uploads.Go(func() {
			at := api.AtWorkspacePath{InWorkspace: in, Path: fmt.Sprint("folder/", n)}
			upload := api.UploadWorkspaceFileRequest{AtWorkspacePath: at}
			if _, err := s.UploadWorkspaceFile(ctx, upload, strings.NewReader("x")); err != nil {
				t.Error(err)
			}
		})
	}
	uploads.Wait()
	equal(t, "the files", s.job(t, api.RunJobRequest{Command: "cat folder/* | wc -c", Workspace: in.Name}).Output, "100\n")
}

func TestAFolderOfTheHostIsNoVolume(t *testing.T) {
	s := oneProject(t, allGrants...)
	ctx, in := t.Context(), api.InWorkspace{InProject: s.project, Name: "shown"}
	folder := api.HostFolder{Path: ownMode().folder(t), Live: true, ReadOnly: true}
	added := must(s.admin(t).CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: in, HostFolder: folder}))(t)
	top := api.AtWorkspacePath{InWorkspace: in, Path: "/"}
	refused(t, errorOf(s.StatWorkspaceFile(ctx, top)), api.Conflict, "folder of the host")

	volume := "/volumes/" + strings.TrimPrefix(added.WorkspaceID, "wsp_")
	for _, method := range []string{"GET", "DELETE"} {
		equal(t, method, s.http(t, method, "/e2b"+volume, "", "X-Api-Key", s.Token).StatusCode, 404)
	}
}
