package provision

import (
	"context"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// turnTimeout is how long a call waits for other copies to end, since programs send many files at once.
// It has an end, because those copies may be downloads that wait for this upload.
const turnTimeout = 30 * time.Second

// A workspaceFile is a path of a workspace, in a throwaway sandbox that has the workspace's masks.
type workspaceFile struct {
	*Sandbox
	// asUser makes what the default user owns. asRoot reaches every file.
	asUser, asRoot api.AtPath
}

// linkRule says what a call does if its path ends in a link.
type linkRule bool

const followLink, keepLink linkRule = true, false

// openWorkspaceFile refuses a path that leaves the workspace. Close the result.
//
// A command in another sandbox could still swap a link in afterwards. That leads only into the throwaway sandbox.
func (p *Provisioner) openWorkspaceFile(
	ctx context.Context, r api.AtWorkspacePath, rule linkRule,
) (*workspaceFile, error) {
	name := path.Clean(strings.TrimLeft(r.Path, "/"))
	if !filepath.IsLocal(name) {
		return nil, api.Errorf(api.InvalidArgument, "path leads outside the workspace")
	}
	defer p.Workspaces.Hold(r.ProjectID, r.Name)() // or the sandbox would make one that is deleted meanwhile again
	if err := p.Workspaces.CheckKept(ctx, r.InWorkspace, r.WorkspaceID); err != nil {
		return nil, err
	}
	work := Work{Subject: api.Event{ProjectID: r.ProjectID}, Workspace: r.Name}
	made, mounted, err := p.createThrowaway(ctx, work, turnTimeout)
	if err != nil {
		return nil, err
	}
	f := &workspaceFile{Sandbox: p.join(made, work, mounted)}
	f.asUser = api.AtPath{Path: path.Join(guestapi.WorkDir, name), Sudo: true}
	f.asRoot = f.asUser
	if p.Space.Mode != ids.Single {
		f.asRoot.User = "root"
	}
	followed := f.asRoot
	if rule == keepLink {
		followed.Path = path.Join(guestapi.WorkDir, path.Dir(name))
	}
	if err = f.Masks.Start(ctx, nil); err == nil {
		err = f.Guest.CheckWithinWork(ctx, followed)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// fromTop rewrites what a guest says of a file for a caller who knows nothing of /work.
func fromTop(info api.FileInfo, err error) (api.FileInfo, error) {
	if err != nil {
		return api.FileInfo{}, explainMissing(err)
	}
	info.Path = path.Join("/", strings.TrimPrefix(info.Path, guestapi.WorkDir))
	info.Name = path.Base(info.Path)
	if inner, within := strings.CutPrefix(info.RealPath+"/", guestapi.WorkDir+"/"); within && !path.IsAbs(info.Target) {
		info.RealPath = path.Join("/", inner)
	} else {
		info.RealPath, info.RealType = "", ""
	}
	return info, nil
}

func explainMissing(err error) error {
	if api.CodeOf(err) == api.NotFound {
		return api.Errorf(api.NotFound, "path does not exist in the workspace")
	}
	return err
}

// StatInWorkspace describes a file, a folder or a link.
func (p *Provisioner) StatInWorkspace(ctx context.Context, r api.AtWorkspacePath) (api.FileInfo, error) {
	f, err := p.openWorkspaceFile(ctx, r, keepLink)
	if err != nil {
		return api.FileInfo{}, err
	}
	defer f.Close()
	return fromTop(f.Guest.Stat(ctx, f.asRoot))
}

// ListInWorkspace describes what is in a folder.
func (p *Provisioner) ListInWorkspace(ctx context.Context, r api.ListWorkspaceFolderRequest) (api.Listing, error) {
	f, err := p.openWorkspaceFile(ctx, r.AtWorkspacePath, followLink)
	if err != nil {
		return api.Listing{}, err
	}
	defer f.Close()
	listing, err := f.Guest.ListFolder(ctx, api.ListFolderRequest{AtPath: f.asRoot, Depth: r.Depth})
	for i, entry := range listing.Entries {
		listing.Entries[i], _ = fromTop(entry, nil)
	}
	return listing, explainMissing(err)
}

// DownloadFromWorkspace writes a file to out.
func (p *Provisioner) DownloadFromWorkspace(
	ctx context.Context, r api.DownloadWorkspaceFileRequest, out io.Writer,
) error {
	f, err := p.openWorkspaceFile(ctx, r.AtWorkspacePath, followLink)
	if err != nil {
		return err
	}
	defer f.Close()
	return explainMissing(f.Guest.Download(ctx, api.DownloadFileRequest{AtPath: f.asRoot, Mask: r.Mask}, out))
}

// UploadToWorkspace writes a file. With refuseMarks, it refuses content that has the mark of a secret.
func (p *Provisioner) UploadToWorkspace(
	ctx context.Context, r api.UploadWorkspaceFileRequest, content io.Reader, refuseMarks bool,
) (api.FileInfo, error) {
	f, err := p.openToChange(ctx, r.AtWorkspacePath, r.FileAccess)
	if err != nil {
		return api.FileInfo{}, err
	}
	defer f.Close()
	body := p.Sandboxes.Monitor.Guard(f.Sandbox.Sandbox, f.asUser.Path, content)
	defer body.Close()
	rules := guestclient.UploadRules{OnlyNew: r.OnlyNew, RefuseMarks: refuseMarks}
	upload := api.UploadFileRequest{AtPath: f.asUser, Mode: r.Mode}
	if _, err := f.Guest.UploadWith(ctx, upload, body, rules); err != nil {
		f.Shutdown() // the guest may be putting the file in place, and must undo that before it is killed
		return api.FileInfo{}, err
	}
	return f.finishNew(ctx, r.FileAccess)
}

// finishNew sets the access of what a call has made. It checks the path again, since a link can lead out through
// a folder that the call has only now made, and what lands outside is lost with the sandbox.
func (f *workspaceFile) finishNew(ctx context.Context, access api.FileAccess) (api.FileInfo, error) {
	if err := f.Guest.CheckWithinWork(ctx, f.asRoot); err != nil {
		return api.FileInfo{}, err
	}
	return fromTop(f.Guest.SetAccess(ctx, f.asRoot, access))
}

// MakeFolderInWorkspace makes a folder.
func (p *Provisioner) MakeFolderInWorkspace(
	ctx context.Context, r api.MakeWorkspaceFolderRequest,
) (api.FileInfo, error) {
	f, err := p.openToChange(ctx, r.AtWorkspacePath, r.FileAccess)
	if err != nil {
		return api.FileInfo{}, err
	}
	defer f.Close()
	if err := p.Sandboxes.Monitor.AdmitWrite(f.Sandbox.Sandbox); err != nil {
		return api.FileInfo{}, err
	}
	if !r.Parents {
		if err := f.checkFreeInFolder(ctx); err != nil {
			return api.FileInfo{}, err
		}
	}
	made, err := f.Guest.MakeFolder(ctx, f.asUser)
	switch {
	case err == nil && made.Created:
		return f.finishNew(ctx, r.FileAccess)
	case err == nil && !r.Parents:
		err = errTaken // by another call, since the check
	}
	return fromTop(made.FileInfo, err)
}

var errTaken = api.Errorf(api.Conflict, "path exists already")

// checkFreeInFolder refuses a path that exists, or whose parent does not.
func (f *workspaceFile) checkFreeInFolder(ctx context.Context) error {
	if _, err := f.Guest.Stat(ctx, f.asRoot); err == nil {
		return errTaken
	}
	parent := f.asRoot
	parent.Path = path.Dir(parent.Path)
	_, err := f.Guest.Stat(ctx, parent)
	if api.CodeOf(err) == api.NotFound {
		return api.Errorf(api.NotFound, "the folder above path does not exist; make that first")
	}
	return err
}

// SetAccessInWorkspace changes the owner, the group or the permissions of a file or folder.
func (p *Provisioner) SetAccessInWorkspace(
	ctx context.Context, r api.SetWorkspaceFileAccessRequest,
) (api.FileInfo, error) {
	f, err := p.openToChange(ctx, r.AtWorkspacePath, r.FileAccess)
	if err != nil {
		return api.FileInfo{}, err
	}
	defer f.Close()
	return fromTop(f.Guest.SetAccess(ctx, f.asRoot, r.FileAccess))
}

// openToChange is [Provisioner.openWorkspaceFile] for a call that sets access last, and must not fail only then.
func (p *Provisioner) openToChange(
	ctx context.Context, r api.AtWorkspacePath, access api.FileAccess,
) (*workspaceFile, error) {
	if _, err := guestclient.ParseMode(access.Mode); err != nil {
		return nil, err
	}
	spec, err := p.Spec(ctx, r.ProjectID)
	if err != nil {
		return nil, err
	}
	for _, id := range []*int{access.UID, access.GID} {
		if id != nil && spec.IDs.Inside(spec.IDs.Host(*id), guestapi.UserID) != *id {
			return nil, api.Errorf(api.Unsupported, "no file can have the uid or gid %d here, because the server "+
				`has too few ids to give; "sublet doctor" tells the operator how to add them`, *id)
		}
	}
	return p.openWorkspaceFile(ctx, r, followLink)
}

// RemoveFromWorkspace removes a file, a link, or a folder with all that is in it.
func (p *Provisioner) RemoveFromWorkspace(ctx context.Context, r api.AtWorkspacePath) (api.Removed, error) {
	f, err := p.openWorkspaceFile(ctx, r, keepLink)
	if err != nil {
		return api.Removed{}, err
	}
	defer f.Close()
	if f.asRoot.Path == guestapi.WorkDir {
		return api.Removed{}, api.Errorf(api.InvalidArgument,
			"path is the workspace's top; name what is in it, or delete the workspace")
	}
	return f.Guest.Remove(ctx, f.asRoot)
}
