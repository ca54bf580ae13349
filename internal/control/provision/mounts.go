package provision

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// A mount is a workspace as one sandbox has it.
type mount struct {
	record store.Workspace
	// at is its place, or "" for the workspace at /work.
	at       string
	readOnly bool
	workspace.Attachment
}

type mounts []mount

// detach is for the end of the sandbox.
func (all mounts) detach() {
	for _, m := range all {
		m.Detach()
	}
}

// closeFiles is for when the sandbox has its own copies.
func (all mounts) closeFiles() {
	for _, m := range all {
		m.CloseFiles()
	}
}

// Refresh is [workspace.Attachment.Refresh] for each of the sandbox's workspaces.
func (s *Sandbox) Refresh(ctx context.Context) error {
	for _, m := range s.mounts {
		if err := m.Refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

// CheckMounts refuses mounts that no sandbox can have beside atWork, the workspace at /work, which may be empty.
func CheckMounts(atWork string, mounts []api.Mount) error {
	for i, m := range mounts {
		if err := workspace.CheckName(m.Workspace); err != nil {
			return err
		}
		if err := image.CheckPlace(m.Path); err != nil {
			return err
		}
		if m.Workspace == atWork {
			return api.Errorf(api.InvalidArgument,
				"the workspace %s is at /work already; leave it out of mounts, or put another at /work", atWork)
		}
		for _, earlier := range mounts[:i] {
			if earlier.Workspace == m.Workspace {
				return api.Errorf(api.InvalidArgument, "mounts has the workspace %s twice; give it one path",
					m.Workspace)
			}
			if earlier.Path == m.Path {
				return api.Errorf(api.InvalidArgument, "mounts has the path %.256q twice; give each its own", m.Path)
			}
		}
	}
	return nil
}

// WorkspacesOf returns the names of all a sandbox's workspaces. atWork, the one at /work, may be empty.
func WorkspacesOf(atWork string, mounts []api.Mount) []string {
	var names []string
	for _, m := range withWork(atWork, mounts) {
		names = append(names, m.Workspace)
	}
	return names
}

// withWork puts the workspace at /work, if there is one, before the mounts. It has no path.
func withWork(atWork string, mounts []api.Mount) []api.Mount {
	if atWork == "" {
		return mounts
	}
	return append([]api.Mount{{Workspace: atWork}}, mounts...)
}

// HoldWorkspaces keeps the work's workspaces from being deleted until release is called.
func (p *Provisioner) HoldWorkspaces(w Work) (release func()) {
	var releases []func()
	for _, name := range WorkspacesOf(w.Workspace, w.Mounts) {
		releases = append(releases, p.Workspaces.Hold(w.Subject.ProjectID, name))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// ExpectWorkspaces is [workspace.Service.Expect] for each of the names.
func (p *Provisioner) ExpectWorkspaces(project string, names []string, wait time.Duration) {
	for _, name := range names {
		p.Workspaces.Expect(project, name, wait)
	}
}

// ensureMounts returns the mounts of a new sandbox, and makes the workspaces that are new.
// After an error too, detach what it returns.
func (p *Provisioner) ensureMounts(ctx context.Context, w Work) (all mounts, err error) {
	for _, m := range withWork(w.Workspace, w.Mounts) {
		record, err := p.Workspaces.Ensure(ctx, w.Subject.ProjectID, m.Workspace)
		if err != nil {
			return all, err
		}
		next := mountOf(record, m)
		if next.Attachment, err = p.Workspaces.Attach(ctx, record); err != nil {
			return all, workspace.ExplainFolder(api.Unavailable, "the workspace's folder", err)
		}
		all = append(all, next)
	}
	return all, nil
}

// findMounts returns the mounts of an earlier server's sandbox, without those whose workspace is gone.
func (p *Provisioner) findMounts(ctx context.Context, w Work) (mounts, error) {
	all, err := p.recordsOf(ctx, w)
	for i := range all {
		all[i].Attachment = p.Workspaces.Reattach(ctx, all[i].record)
	}
	return all, err
}

// recordsOf is [Provisioner.findMounts] without attaching to them.
func (p *Provisioner) recordsOf(ctx context.Context, w Work) (all mounts, err error) {
	for _, m := range withWork(w.Workspace, w.Mounts) {
		record, err := p.Store.Workspace(ctx, w.Subject.ProjectID, m.Workspace)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, mountOf(record, m))
	}
	return all, nil
}

func mountOf(record store.Workspace, m api.Mount) mount {
	return mount{record: record, at: m.Path, readOnly: m.ReadOnly || record.ReadOnly}
}

func (p *Provisioner) claim(w Work, all mounts, c network.Controller) sandbox.Claim {
	claim := sandbox.Claim{ID: w.id(), Project: w.Subject.ProjectID, Controller: c, Reach: network.Reach(w.Reach)}
	for _, m := range all {
		if m.History.Path != "" {
			claim.Mounts = append(claim.Mounts, sandbox.Workspace{Folder: m.History})
		}
		folder := sandbox.Workspace{Folder: m.Folder, MaxBytes: func() int64 { return p.WorkspaceBytes(claim.Project) }}
		folder.ReadOnly = folder.ReadOnly || m.readOnly
		if m.at == "" {
			claim.Workspace, claim.Env = &folder, m.Env
			continue
		}
		folder.At = m.at
		claim.Mounts = append(claim.Mounts, folder)
	}
	return claim
}

// WorkspaceBytes returns what each of a project's workspaces may hold.
func (p *Provisioner) WorkspaceBytes(project string) int64 {
	return int64(p.WorkspaceMB(project)) << 20
}

// placesOf sorts the paths, so that the same spares serve them in any order.
func placesOf(claim sandbox.Claim) runtime.Places {
	var places runtime.Places
	if claim.Workspace != nil {
		places.Work = claim.Workspace.At
	}
	var paths []string
	for _, folder := range claim.Mounts {
		paths = append(paths, folder.At)
	}
	slices.Sort(paths)
	for _, path := range paths {
		places = places.With(path)
	}
	return places
}

// idsFor returns the host ids with which a sandbox can use its workspaces.
//
// A rootless server cannot map a mount's ids. So for a folder of the host, a draft of one, or a workspace of
// credentials, the sandbox's user gets the server's own. That user then no longer owns the other workspaces' files.
func idsFor(spec runtime.Spec, all mounts) (ids.Range, error) {
	has := func(hasServerID, writable bool) bool {
		return slices.ContainsFunc(all, func(m mount) bool {
			return (m.record.Path != "" || m.record.Credentials) == hasServerID && (!writable || !m.readOnly)
		})
	}
	switch {
	case !spec.Rootless || spec.IDs.Single() || !has(true, false):
		return spec.IDs, nil
	case !has(false, true):
		return spec.IDs.WithServerID(guestapi.UserID), nil
	case !has(true, true):
		return spec.IDs, nil // and of the host's files it reads those that anyone may
	}
	return spec.IDs, api.Errorf(api.Unsupported, "this server runs as an ordinary user, so one sandbox cannot write "+
		"both to a folder of the host, or credentials, and to another workspace that the server keeps; "+
		"mount one of them read-only, or for a job's /work pass ephemeral")
}

func holdersOf(origin store.Origin, all mounts) []masks.Mount {
	records := make([]store.Workspace, len(all))
	for i, m := range all {
		records[i] = m.record
		records[i].ReadOnly = m.readOnly
	}
	return masks.MountsOf(origin, records)
}
