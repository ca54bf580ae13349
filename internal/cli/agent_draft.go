package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// chooseDraft returns the agent's draft, which has only a name and a path if it is yet to be made.
func (r *agentRun) chooseDraft(ctx context.Context) (chosen agentDraft, err error) {
	if chosen.Path, err = realFolder(cmp.Or(r.folder.Path, ".")); err != nil {
		return chosen, err
	}
	if r.folder.draft != "" {
		return r.namedDraft(ctx, chosen.Path)
	}
	chosen.Name = "agent-" + strings.ToLower(rand.Text()[:6])
	if r.isNew {
		return chosen, nil
	}
	drafts, err := r.ListDrafts(ctx, api.ListDraftsRequest{InProject: r.project, Path: chosen.Path, NoCounts: true})
	if err != nil {
		return chosen, err
	}
	for _, draft := range drafts.Data {
		if !r.canResume(draft.Workspace, chosen.Path) {
			continue
		}
		d, err := r.inspectDraft(ctx, draft.Workspace)
		if err != nil {
			return chosen, err
		}
		if d.agent.Running {
			warn(`%s runs in the draft %s; "sublet agent --draft %[2]s %[1]s" goes back to it`, d.program(), d.Name)
		}
		if !d.isBusy() && d.lastUse().After(chosen.lastUse()) {
			chosen = d
		}
	}
	return chosen, nil
}

// namedDraft finds a draft from any folder, unless --dir names another than its own.
func (r *agentRun) namedDraft(ctx context.Context, folder string) (agentDraft, error) {
	name := r.folder.draft
	draft, err := r.GetWorkspace(ctx, r.workspace(name))
	switch {
	case api.CodeOf(err) == api.NotFound:
		return agentDraft{Workspace: api.Workspace{Name: name, HostFolder: api.HostFolder{Path: folder}}}, nil
	case err != nil:
		return agentDraft{}, err
	case r.isNew:
		return agentDraft{}, fmt.Errorf("%s exists; leave out --new to use it, or choose another name", name)
	}
	d, err := r.inspectDraft(ctx, draft)
	isInside := r.folder.Path == "" && draft.Path != "" && strings.HasPrefix(folder, draft.Path+"/")
	if err == nil && draft.Path != folder && !isInside && (r.folder.Path != "" || !d.agent.Running) {
		err = fmt.Errorf("the name %s is taken by a workspace of %s; choose another, or pass its folder as --dir",
			name, cmp.Or(draft.Path, "the project's own"))
	}
	return d, err
}

// canResume leaves out the drafts that other commands keep for themselves, and those that hide other files.
func (r *agentRun) canResume(draft api.Workspace, folder string) bool {
	wanted := hidingIn(folder, r.folder.Hiding)
	isSameHiding := slices.Equal(draft.Hide, wanted.Hide) && slices.Equal(draft.Show, wanted.Show)
	// What an earlier --show let in is not for an agent that was started without it.
	isSafeHiding := len(wanted.Hide)+len(wanted.Show)+len(draft.Show) == 0
	return draft.HostFolder == api.HostFolder{Path: folder, NoFollow: true} && (isSameHiding || isSafeHiding)
}

// announceDraft says which draft it is. One that the user has not named gets the folder's changes, if they merge.
func (r *agentRun) announceDraft(ctx context.Context, draft agentDraft) error {
	switch {
	case draft.CreatedAt.IsZero():
		warn("made the draft %s of %s", draft.Name, draft.Path)
		return nil
	case r.folder.draft != "":
		warn(`resuming the draft %s; "sublet sync %[1]s" brings in the folder's changes`, draft.Name)
		return nil
	}
	request := api.SyncRequest{InWorkspace: r.workspace(draft.Name), IfClean: true}
	synced, err := r.given.admin.SyncDraftWith(ctx, request)
	switch {
	case err != nil:
		return fmt.Errorf("cannot sync the draft %s: %w; --new makes another", draft.Name, err)
	case synced.Conflicts != nil:
		warn(`resuming the draft %s, not synced, since the folder's changes conflict in %s; `+
			`"sublet sync %[1]s" lets the folder win, and --new makes another`, draft.Name, someOf(synced.Conflicts))
	case synced.Count > 0:
		warn("resuming the draft %s, synced with %s from the folder; --new makes another", draft.Name,
			count(synced.Count, "file"))
	default:
		warn("resuming the draft %s; --new makes another", draft.Name)
	}
	return nil
}
