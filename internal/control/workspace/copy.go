package workspace

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/files"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

// maxCopies bounds the sandboxes that a project has for copies, which take no slot.
const maxCopies = 64

// Pack writes a file, link or folder of a workspace to out as a tar archive.
func (w *Service) Pack(ctx context.Context, r api.DownloadWorkspaceRequest, out io.Writer) error {
	if _, err := w.find(ctx, r.ProjectID, r.Name); err != nil {
		return err
	}
	return w.through(ctx, r.WorkspaceArchiveRequest, func(j *jail.Jail, at api.AtPath) error {
		if w.supply.Space.Mode != ids.Single {
			at.User = "root" // so that no file is out of its project's reach
		}
		// Cleaning the path took away the slash that has a link followed.
		namesFolder := strings.HasSuffix(r.Path, "/") || strings.HasSuffix(r.Path, "/.")
		if r.NoFollow && namesFolder {
			at.Path += "/"
		}
		return files.Pack(ctx, j, api.DownloadArchiveRequest{AtPath: at, LinkChoice: r.LinkChoice}, out)
	})
}

// Unpack adds the entries of a tar archive to a folder of a workspace.
func (w *Service) Unpack(ctx context.Context, r api.WorkspaceArchiveRequest, archive io.Reader) (result api.Unpacked, err error) {
	err = w.through(ctx, r, func(j *jail.Jail, at api.AtPath) (err error) {
		body := w.supply.Monitor.Guard(j, at.Path, archive)
		defer body.Close()
		result, err = files.Unpack(ctx, j, at, body)
		if err != nil {
			j.Shutdown() // the guest may be putting files in place, and must undo that before it is killed
		}
		return err
	})
	return result, err
}

// through runs a copy in a throwaway sandbox, where no link that a command left can lead to the host.
func (w *Service) through(ctx context.Context, r api.WorkspaceArchiveRequest, transfer func(*jail.Jail, api.AtPath) error) error {
	name := path.Clean(r.Path)
	if rest, ok := strings.CutPrefix(name+"/", guestapi.WorkDir+"/"); ok {
		name = path.Clean(rest)
	}
	if !filepath.IsLocal(name) {
		return api.Errorf(api.InvalidArgument, "path leads outside the workspace; give one that is relative to it")
	}
	defer w.countCopy(r.ProjectID, -1)
	if w.countCopy(r.ProjectID, +1) > maxCopies {
		return &api.Error{Code: api.QuotaExceeded, Message: fmt.Sprintf("the project has the %d copies of workspaces in progress that it may have; wait for some to end", maxCopies), RetryAfter: 1}
	}
	defer w.Hold(r.ProjectID, r.Name)()
	j, _, err := w.Sandbox(ctx, supply.Order{Project: r.ProjectID}, r.Name)
	if err != nil {
		return err
	}
	defer w.supply.Discard(j)
	return transfer(j, api.AtPath{Path: name})
}

func (w *Service) countCopy(project string, change int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.copies[project] += change; w.copies[project] == 0 {
		delete(w.copies, project)
	}
	return w.copies[project]
}
