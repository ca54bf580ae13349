package provision

import (
	"context"
	"errors"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/store"
)

// OwnWork returns the workspace at /work, if that is part of the sandbox's snapshots. One that is read-only is not.
// It refuses a sandbox that can write to a live folder, or has credentials there.
func (p *Provisioner) OwnWork(ctx context.Context, w Work) (store.Workspace, error) {
	mounted, err := p.recordsOf(ctx, w)
	if err != nil {
		return store.Workspace{}, err
	}
	return mounted.ownWork()
}

func (all mounts) ownWork() (work store.Workspace, err error) {
	for _, m := range all {
		switch {
		case m.readOnly:
		case m.record.IsLive():
			return work, api.Errorf(api.Conflict, "the sandbox works on %s itself, as a live folder, which Sublet "+
				"neither copies nor rolls back; so it can have no snapshot and no fork. Use a draft of that folder",
				m.record.Path)
		case m.at == "" && m.record.Credentials:
			return work, api.Errorf(api.Conflict, "the sandbox's /work is %s, which holds credentials and is never "+
				"copied; so it can have no snapshot and no fork. Put that workspace in mounts", m.record.Name)
		case m.at == "":
			work = m.record
		}
	}
	return work, nil
}

// WithSource calls f with a sandbox, which may be stopped, as the catalog takes it. It has no env.
func (p *Provisioner) WithSource(ctx context.Context, s *Sandbox, w Work, f func(catalog.Source) error) error {
	mounted, err := p.recordsOf(ctx, w)
	if err != nil {
		return err
	}
	work, err := mounted.ownWork()
	if err != nil {
		return err
	}
	source := catalog.Source{Sandbox: s.Sandbox, Origin: w.Origin, Masks: s.Masks}
	if s.Stopped() {
		source.Masks = p.joinWithoutGuest(w, mounted)
		defer source.Masks.Leave()
	}
	if work.Name == "" {
		return f(source)
	}
	return p.Workspaces.WithFiles(ctx, work, func(files workspace.Files) error {
		source.Work = files
		return f(source)
	})
}

func (p *Provisioner) joinWithoutGuest(w Work, mounted mounts) *masks.Member {
	return p.Masks.Join(masks.Sandbox{
		Project: w.Subject.ProjectID, ID: w.id(), Mounts: holdersOf(w.Origin, mounted), Adopted: true,
		Tell: func([]guestapi.Secret) error { return nil },
	})
}

// CheckRollback refuses a snapshot whose /work is not of the sandbox's kind. work is from [Provisioner.OwnWork].
func CheckRollback(work store.Workspace, to store.Snapshot) error {
	saved := to.Work
	isOfSameFolder := saved.Draft && saved.Path == work.Path &&
		slices.Equal(saved.Hide, work.Hide) && slices.Equal(saved.Show, work.Show)
	switch {
	case work.Name == "" && saved.Draft:
		return api.Errorf(api.Conflict,
			"the snapshot is of a draft, and the sandbox's /work is none; create a sandbox from it instead")
	case work.Name == "" || work.Draft && isOfSameFolder || !work.Draft && !saved.Draft && saved.Name == work.Name:
		return nil
	case work.Draft:
		return api.Errorf(api.Conflict, "the sandbox's /work is a draft of %s, and the snapshot has none of that folder "+
			"with the same files hidden; choose another, or create a sandbox from this one", work.Path)
	}
	return api.Errorf(api.Conflict, "the snapshot has no copy of the workspace %s, which is the sandbox's /work; "+
		"choose one that was taken with that workspace, or create a sandbox from this one", work.Name)
}

// PutBack is [catalog.Catalog.PutBack] for a source whose work has its new origin.
func (p *Provisioner) PutBack(ctx context.Context, to catalog.Source, w Work, present string) error {
	mounted, err := p.recordsOf(ctx, w)
	if err != nil {
		return err
	}
	// The workspace gets the snapshot's masks before its files.
	member := p.joinWithoutGuest(w, mounted)
	defer member.Leave()
	if err := member.Give(ctx, nil); err != nil {
		return err
	}
	to.Origin = w.Origin
	return p.Catalog.PutBack(ctx, to, present)
}

// copyName is that of the draft which work gets if it starts from a snapshot of one.
func (w Work) copyName() string { return "of-" + w.id() }

// withOwnDraft returns the work with a draft of its own, if it has no workspace and its snapshot is of a draft.
// That goes when release has been called and it has no user, unless [Provisioner.KeepOwnDraft] came first.
func (p *Provisioner) withOwnDraft(ctx context.Context, w Work) (_ Work, release func(), err error) {
	release = func() {}
	if w.Workspace != "" || w.Origin.Snapshot == "" || w.From != nil {
		return w, release, nil
	}
	snapshot, err := p.Store.SnapshotByID(ctx, w.Origin.Snapshot)
	if errors.Is(err, store.ErrNotFound) {
		return w, release, nil // and the launch says so
	} else if err != nil || !snapshot.Work.Draft {
		return w, release, err
	}
	w.Workspace = w.copyName()
	release = p.Workspaces.Hold(snapshot.Project, w.Workspace)
	if _, err := p.Workspaces.Find(ctx, snapshot.Project, w.Workspace); err == nil {
		return w, release, nil // from a job's earlier try
	}
	return w, release, p.Catalog.WithDraft(ctx, snapshot, func(notes []byte, fill func(string) error) error {
		return p.Workspaces.CopyDraft(ctx, snapshot.Project, w.Workspace, snapshot.Work.Folder, notes, fill)
	})
}

// KeepOwnDraft makes the draft that a lease has got from its snapshot outlive it while that has unapplied work.
// Call it once the lease is on record.
func (p *Provisioner) KeepOwnDraft(ctx context.Context, w Work) error {
	if w.Workspace != w.copyName() {
		return nil
	}
	record, err := p.Store.Workspace(ctx, w.Subject.ProjectID, w.Workspace)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil || !record.Disposable {
		return err
	}
	return p.Workspaces.KeepWork(record)
}
