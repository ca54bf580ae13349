package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/store"
)

func checkGitUser(user api.GitUser) error {
	for name, value := range user.GitEnv {
		if !slices.Contains(api.GitVariables, name) || strings.ContainsRune(value, 0) {
			return api.Errorf(api.InvalidArgument, "git_env takes only these, with no NUL in them: %s",
				strings.Join(api.GitVariables, ", "))
		}
	}
	return nil
}

func (w *Service) identityOf(ctx context.Context, id string, k key) (draft.Identity, error) {
	owner, err := w.idsOf(ctx, k.project)
	if w.Space.Rootless() {
		owner = owner.WithServerID(guestapi.UserID) // who owns the files that it borrows
	}
	return draft.Identity{
		ID: id, Name: k.name, User: owner.Host(guestapi.UserID),
		MaxBytes: func() int64 { return w.MaxBytes(k.project) },
	}, err
}

// addDraft needs the workspace's lock. The draft is made in the trash, under the id of its record. So after a crash
// it is put in place if that record was committed, and deleted if not.
func (w *Service) addDraft(
	ctx context.Context, k key, source store.Folder, fill func(home string, identity draft.Identity) error,
) (record store.Workspace, err error) {
	identity, err := w.identityOf(ctx, store.NewWorkspaceID(), k)
	if err != nil {
		return record, err
	}
	if taken, err := w.Trees.Has(k.tree()); err != nil {
		return record, err
	} else if taken {
		return record, api.Errorf(api.Conflict, "the state folder has files of that name; choose another")
	}
	defer w.Trees.Purge(identity.ID)
	if err := fill(w.Trees.InTrash(identity.ID), identity); err != nil {
		return record, err
	}
	if err := os.MkdirAll(filepath.Dir(w.Trees.Path(k.tree())), 0o700); err != nil {
		return record, err
	}
	if record, err = w.Store.CreateWorkspace(identity.ID, k.project, k.name, source); err != nil {
		return record, err
	}
	if err := w.takeFromTrash(record); err != nil {
		return record, errors.Join(err, w.Store.DeleteWorkspace(record.ID))
	}
	return record, nil
}

// createDraft is [Service.addDraft] for a draft of a folder as that is now.
func (w *Service) createDraft(
	ctx context.Context, k key, source store.Folder, options draft.Options, maxBytes int64,
) (record store.Workspace, hidden []string, err error) {
	options.Folder, options.Hiding = source.Path, source.Hiding
	record, err = w.addDraft(ctx, k, source, func(home string, identity draft.Identity) error {
		identity.MaxBytes = func() int64 { return min(maxBytes, w.MaxBytes(k.project)) }
		return w.Drafts.Create(ctx, home, identity, options)
	})
	if err != nil {
		return record, nil, err
	}
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		return record, nil, err
	}
	return record, opened.LeftOut(), nil
}

// draftOf opens a draft at its first use.
func (w *Service) draftOf(ctx context.Context, record store.Workspace) (*openDraft, error) {
	w.mu.Lock()
	opened := w.open[record.ID]
	w.mu.Unlock()
	if opened != nil {
		return opened, nil
	}
	k := key{record.Project, record.Name}
	identity, err := w.identityOf(ctx, record.ID, k)
	if err != nil {
		return nil, err
	}
	d, err := w.Drafts.Open(w.Trees.Path(k.tree()), identity)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open[record.ID] == nil {
		w.open[record.ID] = &openDraft{Draft: d, project: record.Project}
	}
	return w.open[record.ID], nil
}

// closeDraft needs mu.
func (w *Service) closeDraft(id string) {
	if opened := w.open[id]; opened != nil {
		delete(w.open, id)
		go opened.Close()
	}
}

// withDraft calls f with a draft, which is not deleted meanwhile.
func (w *Service) withDraft(
	ctx context.Context, at api.InWorkspace, f func(store.Workspace, *draft.Draft) error,
) error {
	k := key{at.ProjectID, at.Name}
	unlock := w.lock(k)
	record, err := w.Find(ctx, k.project, k.name)
	if api.CodeOf(err) == api.NotFound {
		err = api.Errorf(api.NotFound, `the project has no draft %.64q; "sublet drafts" lists them`, k.name)
	}
	if err == nil && !record.Draft {
		err = api.Errorf(api.Conflict, "the workspace %s is no draft of a folder, so it has nothing to differ from",
			k.name)
	}
	if err != nil {
		unlock()
		return err
	}
	defer w.hold(k, false)()
	unlock()
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		return err
	}
	return f(record, opened.Draft)
}

func (w *Service) workOf(ctx context.Context, record store.Workspace) (draft.Work, error) {
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		return draft.Work{}, err
	}
	return opened.Unapplied(ctx)
}

func (w *Service) hideAgain(ctx context.Context, record store.Workspace) (hidden []string, err error) {
	opened, err := w.draftOf(ctx, record)
	if err != nil {
		return nil, err
	}
	return opened.HideAgain(ctx)
}

// CheckAllApplied refuses a project whose deletion would lose the work of a draft on this node.
func (w *Service) CheckAllApplied(ctx context.Context, project string) error {
	drafts, err := w.ListDrafts(ctx, api.ListDraftsRequest{InProject: api.InProject{ProjectID: project}})
	var names []string
	for _, d := range drafts.Data {
		if d.Unapplied != (api.Unapplied{}) || d.Problem != "" {
			names = append(names, d.Name)
		}
	}
	if err != nil || names == nil {
		return err
	}
	return api.Errorf(api.Conflict, "the project has drafts with unapplied work; apply or discard them first: %s",
		strings.Join(names, ", "))
}

// checkApplied refuses a draft whose deletion would lose work, or might.
func (w *Service) checkApplied(ctx context.Context, record store.Workspace) error {
	work, err := w.workOf(ctx, record)
	if err != nil || work.Unapplied == (api.Unapplied{}) {
		return err
	}
	var parts []string
	counts := map[string]int{"changed file": work.Files, "ignored file": work.IgnoredFiles, "new ref": work.Refs}
	for noun, count := range counts {
		if count > 0 {
			parts = append(parts, english.Plural(count, noun, ""))
		}
	}
	slices.Sort(parts)
	return api.Errorf(api.Conflict, "the draft has unapplied work (%s); apply it, or delete it with force",
		strings.Join(parts, ", "))
}

// ListDrafts returns a project's drafts on this node, by name.
func (w *Service) ListDrafts(ctx context.Context, r api.ListDraftsRequest) (api.List[api.Draft], error) {
	w.awaitDrops(ctx, r.ProjectID)
	records, err := w.Store.AllWorkspaces(ctx)
	records = slices.DeleteFunc(records, func(record store.Workspace) bool {
		return !record.Draft || record.Project != r.ProjectID
	})
	if r.Path != "" {
		records = nearestTo(r.Path, records)
	}
	list := api.List[api.Draft]{Data: []api.Draft{}}
	for _, record := range records {
		shown := api.Draft{Workspace: w.show(record)}
		if !r.NoCounts {
			at := api.InWorkspace{InProject: r.InProject, Name: record.Name}
			err := w.withDraft(ctx, at, func(_ store.Workspace, d *draft.Draft) error {
				work, err := d.Unapplied(ctx)
				shown.Unapplied = work.Unapplied
				return err
			})
			if refusal, ok := errors.AsType[*api.Error](err); ok {
				shown.Problem = refusal.Message
			} else if err != nil {
				return list, err
			}
		}
		list.Data = append(list.Data, shown)
	}
	return list, err
}

// nearestTo returns the drafts of a folder, or else of the nearest one above it that has any.
func nearestTo(folder string, records []store.Workspace) (nearest []store.Workspace) {
	folder = filepath.Clean(folder)
	for ; nearest == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		for _, record := range records {
			if record.Path == folder {
				nearest = append(nearest, record)
			}
		}
	}
	return nearest
}
