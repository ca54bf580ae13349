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
				return api.Errorf(api.InvalidArgument, "mounts has the workspace %s twice; give it one path", m.Workspace)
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
func (p *Provisioner) ensureMounts(ctx context.Context, w Work) ([]mount, error) {
	var mounts []mount
	for _, m := range withWork(w.Workspace, w.Mounts) {
		record, err := p.Workspaces.Ensure(ctx, w.Subject.ProjectID, m.Workspace)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mountOf(record, m))
	}
	return mounts, nil
}

// findMounts returns the mounts of an earlier server's sandbox, without those whose workspace is gone.
func (p *Provisioner) findMounts(ctx context.Context, w Work) ([]mount, error) {
	var mounts []mount
	for _, m := range withWork(w.Workspace, w.Mounts) {
		record, err := p.Store.Workspace(ctx, w.Subject.ProjectID, m.Workspace)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		mounts = append(mounts, mountOf(record, m))
	}
	return mounts, nil
}

func mountOf(record store.Workspace, m api.Mount) mount {
	return mount{record: record, at: m.Path, readOnly: m.ReadOnly || record.ReadOnly}
}

func (p *Provisioner) claim(w Work, mounts []mount, c network.Controller) sandbox.Claim {
	claim := sandbox.Claim{ID: w.id(), Project: w.Subject.ProjectID, Controller: c, Reach: network.Reach(w.Reach)}
	for _, m := range mounts {
		folder := p.folderOf(m.record)
		folder.ReadOnly = folder.ReadOnly || m.readOnly
		if m.at == "" {
			claim.Workspace = &folder
			continue
		}
		folder.At = m.at
		claim.Mounts = append(claim.Mounts, folder)
	}
	return claim
}

// folderOf returns a workspace as the node side takes it, wherever it is mounted.
func (p *Provisioner) folderOf(record store.Workspace) sandbox.Workspace {
	return sandbox.Workspace{
		Folder:   p.Workspaces.Folder(record),
		MaxBytes: func() int64 { return int64(p.WorkspaceMB(record.Project)) << 20 },
	}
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

// idsFor returns the host ids with which a sandbox can use the folders of its claim.
func idsFor(spec runtime.Spec, claim sandbox.Claim) (ids.Range, error) {
	folders := claim.Mounts
	if claim.Workspace != nil {
		folders = append([]sandbox.Workspace{*claim.Workspace}, folders...)
	}
	hasForeign := slices.ContainsFunc(folders, func(w sandbox.Workspace) bool { return w.Foreign })
	if !spec.Rootless || !hasForeign {
		return spec.IDs, nil
	}
	// A rootless server cannot map a mount's ids, so the sandbox's user gets the server's own.
	// That user then no longer owns the files of the workspaces that the server keeps.
	writesKept := slices.ContainsFunc(folders, func(w sandbox.Workspace) bool { return !w.Foreign && !w.ReadOnly })
	if writesKept && !spec.IDs.Single() {
		return spec.IDs, api.Errorf(api.Unsupported, "this server runs as an ordinary user, so a sandbox with a folder "+
			"of the host cannot write to a workspace that the server keeps; mount that one read-only or leave it out, "+
			"and for a job's /work pass ephemeral")
	}
	return spec.IDs.WithServerID(guestapi.UserID), nil
}

func holdersOf(origin store.Origin, mounts []mount) []masks.Mount {
	records := make([]store.Workspace, len(mounts))
	for i, m := range mounts {
		records[i] = m.record
		records[i].ReadOnly = m.readOnly
	}
	return masks.MountsOf(origin, records)
}
