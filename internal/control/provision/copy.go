package provision

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

// maxCopies bounds the sandboxes that a project has for copies, which take no slot.
const maxCopies = 64

// PackWorkspace writes a file, link or folder of a workspace to out as a tar archive.
func (p *Provisioner) PackWorkspace(ctx context.Context, r api.DownloadWorkspaceRequest, out io.Writer) error {
	if _, err := p.Workspaces.Find(ctx, r.ProjectID, r.Name); err != nil {
		return err
	}
	return p.copyInSandbox(ctx, r.WorkspaceArchiveRequest, func(s *sandbox.Sandbox, at api.AtPath) error {
		if p.Space.Mode != ids.Single {
			at.User = "root" // so that no file is out of its project's reach
		}
		// Cleaning the path took away the slash that has a link followed.
		namesFolder := strings.HasSuffix(r.Path, "/") || strings.HasSuffix(r.Path, "/.")
		if r.NoFollow && namesFolder {
			at.Path += "/"
		}
		return s.Guest.Pack(ctx, api.DownloadArchiveRequest{AtPath: at, LinkChoice: r.LinkChoice}, out)
	})
}

// UnpackWorkspace adds the entries of a tar archive to a folder of a workspace.
func (p *Provisioner) UnpackWorkspace(
	ctx context.Context, r api.WorkspaceArchiveRequest, archive io.Reader,
) (result api.Unpacked, err error) {
	err = p.copyInSandbox(ctx, r, func(s *sandbox.Sandbox, at api.AtPath) (err error) {
		body := p.Sandboxes.Monitor.Guard(s, at.Path, archive)
		defer body.Close()
		result, err = s.Guest.Unpack(ctx, at, body)
		if err != nil {
			s.Shutdown() // the guest may be putting files in place, and must undo that before it is killed
		}
		return err
	})
	return result, err
}

// copyInSandbox runs a copy in a throwaway sandbox, where no link that a command left can lead to the host.
func (p *Provisioner) copyInSandbox(
	ctx context.Context, r api.WorkspaceArchiveRequest, transfer func(*sandbox.Sandbox, api.AtPath) error,
) error {
	name := path.Clean(r.Path)
	if rest, ok := strings.CutPrefix(name+"/", guestapi.WorkDir+"/"); ok {
		name = path.Clean(rest)
	}
	if !filepath.IsLocal(name) {
		return api.Errorf(api.InvalidArgument, "path leads outside the workspace; give one that is relative to it")
	}
	s, _, err := p.createThrowaway(ctx, Work{Subject: api.Event{ProjectID: r.ProjectID}, Workspace: r.Name}, 0)
	if err != nil {
		return err
	}
	defer s.Close()
	return transfer(s, api.AtPath{Path: name})
}

// createThrowaway returns a sandbox for a copy, which runs no command and has no record.
// If the project has too many, it waits for up to the given time.
func (p *Provisioner) createThrowaway(
	ctx context.Context, w Work, wait time.Duration,
) (*sandbox.Sandbox, mounts, error) {
	release, err := p.countCopy(ctx, w.Subject.ProjectID, wait)
	if err != nil {
		return nil, nil, err
	}
	w.Isolation = api.IsolationBubblewrap
	s, mounted, err := p.create(ctx, w, nil)
	if err != nil {
		release()
		return nil, nil, err
	}
	s.OnClose(release)
	return s, mounted, nil
}

func (p *Provisioner) countCopy(ctx context.Context, project string, wait time.Duration) (release func(), err error) {
	stored, _ := p.copies.LoadOrStore(project, make(chan struct{}, maxCopies))
	inProgress, _ := stored.(chan struct{})
	release = func() { <-inProgress }
	select {
	case inProgress <- struct{}{}:
		return release, nil
	default: // below, a wait that is over could win against a free place
	}
	select {
	case inProgress <- struct{}{}:
		return release, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(wait):
		message := fmt.Sprintf("the project has the %d copies of workspaces in progress that it may have; "+
			"wait for some to end", maxCopies)
		return nil, &api.Error{Code: api.QuotaExceeded, Message: message, RetryAfter: 1}
	}
}
