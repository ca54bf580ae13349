package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

const draftNameHelp = "DRAFT may be left out where the current folder has one draft."

var draftColumns = []column[api.Draft]{
	{"DRAFT", func(d api.Draft) string { return d.Name }},
	{"FOLDER", func(d api.Draft) string { return d.Path }},
	{"CREATED", func(d api.Draft) string { return ago(d.CreatedAt) }},
	{"IN USE", func(d api.Draft) string { return either(d.InUse, "yes", "no") }},
	{"CHANGES", changesCell},
}

func changesCell(d api.Draft) string {
	var parts []string
	for _, part := range []struct {
		count int
		noun  string
	}{{d.Files, "file"}, {d.Refs, "git ref"}, {d.IgnoredFiles, "ignored file"}} {
		if part.count > 0 {
			parts = append(parts, count(part.count, part.noun))
		}
	}
	if d.Problem != "" {
		return "unknown: " + d.Problem
	}
	return either(parts == nil, "none", strings.Join(parts, ", "))
}

func (a *app) draftsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "drafts", Short: "List the drafts, with their folders and changes", Args: takes(0, 0),
		RunE: a.asAdminIfPossible(func(ctx context.Context, s *session, _ []string) error {
			drafts, err := s.ListDrafts(ctx, api.ListDraftsRequest{InProject: s.project})
			if err != nil {
				return err
			}
			return printTable(a, drafts, drafts.Data, s.withAgents(ctx, draftColumns))
		}),
	}
}

// onDraft returns the body of a command that takes [DRAFT] [-- PATH...].
func onDraft(command *cobra.Command, as adapter, run func(context.Context, *session, api.InDraft) error) {
	command.RunE = as(func(ctx context.Context, s *session, args []string) error {
		names, paths := args, []string(nil)
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			names, paths = args[:dash], args[dash:]
			if len(paths) == 0 {
				return errors.New("no path follows --; leave it out to mean the whole draft")
			}
		}
		if len(names) > 1 && (paths != nil || !strings.Contains(command.Use, "[DRAFT...]")) {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			at, err := s.findDraft(ctx, name, paths)
			if err == nil {
				err = run(ctx, s, at)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func currentFolder() (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(folder)
}

// findDraft takes paths as git does: relative to the current folder, if that is in the draft's.
func (s *session) findDraft(ctx context.Context, name string, paths []string) (at api.InDraft, err error) {
	at = api.InDraft{InWorkspace: s.workspace(name), Paths: paths}
	if name != "" && paths == nil {
		return at, nil
	}
	here, err := currentFolder()
	if err != nil {
		return at, err
	}
	var found api.Workspace
	if name == "" {
		found, err = s.onlyDraftOf(ctx, here)
	} else {
		found, err = s.GetWorkspace(ctx, at.InWorkspace)
	}
	at.Name = found.Name
	for i, path := range paths {
		if strings.HasPrefix(here+"/", found.Path+"/") && !filepath.IsAbs(path) {
			at.Paths[i] = filepath.Join(here, path)
		}
	}
	return at, err
}

func (s *session) onlyDraftOf(ctx context.Context, folder string) (api.Workspace, error) {
	drafts, err := s.ListDrafts(ctx, api.ListDraftsRequest{InProject: s.project, Path: folder, NoCounts: true})
	drafts.Data = slices.DeleteFunc(drafts.Data, func(d api.Draft) bool { return d.ReadOnly })
	var names []string
	for _, draft := range drafts.Data {
		names = append(names, draft.Name)
	}
	switch {
	case err != nil:
		return api.Workspace{}, err
	case len(names) == 0:
		return api.Workspace{}, errors.New(`this folder has no draft; "sublet drafts" lists those of others`)
	case len(names) > 1:
		return api.Workspace{}, fmt.Errorf("this folder has %d drafts; name one of: %s", len(names),
			strings.Join(names, ", "))
	}
	return drafts.Data[0].Workspace, nil
}

func (a *app) applyCommand() *cobra.Command {
	var request api.ApplyRequest
	command := &cobra.Command{
		Use: "apply [DRAFT] [flags] [-- PATH...]", Short: "Merge a draft's changes and commits into its folder",
		Long: `Merge a draft's changes and commits into its folder, three ways with what you did meanwhile.
On a conflict it changes nothing, names the files and exits with 1. With paths, it
applies only those, and no commits. "sublet undo" takes it back.

Hooks, and the settings that editors, shells and agents run unasked, are applied only when
you name them. All other code is applied, and runs when you next run it: read "sublet diff".

` + draftNameHelp,
		Example: "  sublet apply fix\n  sublet apply fix --branch fix-login\n  sublet apply fix -- .vscode/tasks.json",
	}
	command.Flags().StringVar(&request.Branch, "branch", "",
		"change no file, and make a branch of this `name` with all of the draft's work")
	command.Flags().BoolVar(&request.Ignored, "ignored", false, "apply the files that git ignores too")
	onDraft(command, a.asAdmin, func(ctx context.Context, s *session, at api.InDraft) error {
		request.InDraft = at
		if !isRemote() {
			request.GitUser = gitUser()
		}
		applied, err := s.ApplyDraft(ctx, request)
		if err != nil {
			return explainApply(err)
		}
		if applied.Conflicts != nil {
			if a.json {
				_ = a.print(applied, "") // the error says it too
			}
			return fmt.Errorf("%s\n%s", describeConflicts(applied.Conflicts), fmt.Sprintf(conflictAdvice, at.Name))
		}
		if applied.Count+applied.Commits == 0 && request.Branch == "" && !a.json {
			defer s.mentionIgnored(ctx, at, "--ignored applies them")
		}
		lines := append([]string{describeApplied(applied, request.Branch)}, describeLeftovers(applied, at.Name)...)
		return a.print(applied, strings.Join(lines, "\n"))
	})
	return command
}

// explainApply says what has become of an apply that got no answer.
func explainApply(err error) error {
	if api.CodeOf(err) != "" {
		return err
	}
	return fmt.Errorf("%w; if the apply was cut short, the server takes it back when it starts, "+
		"and the draft still has all of it", err)
}

const conflictAdvice = `"sublet apply %s --branch NAME" lets you merge with git. For uncommitted files, ` +
	`"sublet sync %[1]s" lets the folder win, and "sublet discard %[1]s -- PATH" drops the draft's change`

// mentionIgnored is for a command that has found nothing, where the user may expect something.
func (s *session) mentionIgnored(ctx context.Context, at api.InDraft, remedy string) {
	workspace, err := s.GetWorkspace(ctx, at.InWorkspace)
	if err != nil || at.Paths != nil {
		return
	}
	drafts, _ := s.ListDrafts(ctx, api.ListDraftsRequest{InProject: s.project, Path: workspace.Path})
	for _, draft := range drafts.Data {
		if draft.Name == at.Name && draft.IgnoredFiles > 0 {
			warn("the draft has changed %s; %s", count(draft.IgnoredFiles, "ignored file"), remedy)
		}
	}
}

func describeConflicts(paths []string) string {
	lines := []string{"nothing was applied, since the folder's own changes conflict in:"}
	for _, path := range paths {
		lines = append(lines, "  "+oneLine(path))
	}
	return strings.Join(lines, "\n")
}

func describeApplied(applied api.Applied, branch string) string {
	switch {
	case branch != "" && applied.Refs != nil:
		return fmt.Sprintf("made the branch %s, with %s", branch, count(applied.Commits, "new commit"))
	case applied.Count > 0 && applied.Commits > 0:
		return fmt.Sprintf("applied %s and %s", count(applied.Commits, "commit"), describeFiles(applied.Merged))
	case applied.Count > 0:
		return "applied " + describeFiles(applied.Merged)
	case applied.Commits > 0:
		return "applied " + count(applied.Commits, "commit")
	case applied.Refs != nil || applied.Repositories != nil:
		return "changed no file"
	}
	return "nothing to apply"
}

func describeFiles(merged api.Merged) string {
	const roomForNames = 400
	var shown, length int
	for shown < len(merged.Files) && length < roomForNames {
		length += len(merged.Files[shown]) + len(", ")
		shown++
	}
	line := count(merged.Count, "file") + ": " + oneLine(strings.Join(merged.Files[:shown], ", "))
	if merged.Count > shown {
		line += fmt.Sprintf(" and %d more", merged.Count-shown)
	}
	return line
}

var holdReasons = map[api.HoldReason]string{
	api.HoldRunsUnasked: "git, an editor, a shell or an agent would run it unasked",
	api.HoldRepository:  "it would change a repository's own files",
	api.HoldWorktree:    "it is a worktree that the sandbox made",
	api.HoldSaved:       "it is the draft's version from a conflict",
	api.HoldInner:       "it is in a submodule or another repository, which the branch cannot hold",
	api.HoldHidden:      "the folder has a hidden file there, which no apply changes",
	api.HoldHistory:     "the repository there is borrowed, or newer than the draft; git bundle can carry its commits",
	api.HoldDamaged:     "git does not accept this repository",
}

var notTakenByName = []api.HoldReason{api.HoldInner, api.HoldHidden, api.HoldHistory, api.HoldDamaged}

// describeLeftovers says what an apply has put aside, and what it has left in the draft.
func describeLeftovers(applied api.Applied, draft string) (lines []string) {
	for _, name := range applied.Repositories {
		lines = append(lines, "new repository, without its hooks: "+oneLine(name))
	}
	for _, name := range applied.Refs {
		if !strings.HasPrefix(name, "refs/heads/") {
			lines = append(lines, "new ref: "+oneLine(name))
		}
		if own, branch, found := strings.Cut(name, "/heads/"); found && strings.HasPrefix(own, "refs/sublet/") {
			lines[len(lines)-1] += fmt.Sprintf(
				` (the draft's branch %s; "git branch NAME" with that ref makes it yours)`, oneLine(branch))
		}
	}
	var canBeNamed bool
	for _, held := range applied.HeldBack {
		lines = append(lines, fmt.Sprintf("held back: %s (%s)", oneLine(held.Path), holdReasons[held.Reason]))
		canBeNamed = canBeNamed || !slices.Contains(notTakenByName, held.Reason)
	}
	if canBeNamed {
		lines = append(lines,
			fmt.Sprintf(`read one with "sublet diff %s -- PATH", and take it with "sublet apply %[1]s -- PATH"`, draft))
	}
	return lines
}

func (a *app) syncCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "sync [DRAFT]", Short: "Merge the folder's later changes into a draft", Args: takes(0, 1),
		Long: "Merge the folder's later changes into a draft. The folder wins a conflict, and the\n" +
			"draft's version is saved beside the file, in the draft.\n\n" + draftNameHelp,
	}
	onDraft(command, a.asAdmin, func(ctx context.Context, s *session, at api.InDraft) error {
		if at.Paths != nil {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		synced, err := s.SyncDraft(ctx, at.InWorkspace)
		if err != nil {
			return err
		}
		lines := []string{either(synced.Count == 0, "no file to bring in", "brought in "+describeFiles(synced.Merged))}
		for _, saved := range synced.Saved {
			lines = append(lines, "conflict: the draft's version is saved as "+oneLine(saved))
		}
		return a.print(synced, strings.Join(lines, "\n"))
	})
	return command
}

func (a *app) discardCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "discard [DRAFT...] [-- PATH...]", Short: "Drop a draft's changes to some files, or the whole draft",
		Long: "Drop a draft's changes to some files, or without paths the whole draft. This cannot be undone.\n" +
			`With paths, its commits stay as they are; "sublet apply -- ." applies its files without them.` +
			"\n\n" + draftNameHelp,
		Example: "  sublet discard fix -- docs\n  sublet discard fix other-fix",
	}
	onDraft(command, a.asAdmin, func(ctx context.Context, s *session, at api.InDraft) error {
		if at.Paths != nil {
			dropped, err := s.DiscardChanges(ctx, at)
			if err != nil {
				return err
			}
			return a.print(dropped,
				either(dropped.Count == 0, "nothing to discard", "discarded the changes to "+describeFiles(dropped)))
		}
		workspace, err := s.GetWorkspace(ctx, at.InWorkspace)
		if api.CodeOf(err) == api.NotFound {
			err = fmt.Errorf(`the project has no draft %q; "sublet drafts" lists them`, at.Name)
		}
		if err == nil && workspace.InUse && workspace.Path != "" {
			workspace, err = a.removeIdleAgent(ctx, s, workspace)
		}
		if err == nil && workspace.InUse {
			err = fmt.Errorf("%s is in use; end its sandboxes and jobs first, which "+
				`"sublet sandbox ls" and "sublet job ls" show`, at.Name)
		}
		if err == nil && (workspace.Path == "" || workspace.Live) {
			err = fmt.Errorf(`%s is a workspace, but no draft; "sublet workspace rm" deletes it`, at.Name)
		}
		if err == nil {
			workspace, err = s.DeleteWorkspaceWith(ctx,
				api.DeleteWorkspaceRequest{InWorkspace: at.InWorkspace, Force: true})
		}
		if err == nil {
			err = s.dropBorrowedKeys(ctx, at.Name) // of an agent whose end nobody saw
		}
		if err != nil {
			return err
		}
		return a.print(workspace, "discarded the draft "+workspace.Name)
	})
	return command
}

func (a *app) undoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "undo", Short: "Take back the last apply to the current folder", Args: takes(0, 0),
		Long: `Take back the last apply to the current folder, and return its changes to a draft. Run it
again for the one before, up to a week back. It refuses to destroy later edits.`,
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) (err error) {
			request := api.UndoRequest{InProject: s.project}
			if !isRemote() {
				request.GitUser = gitUser()
			}
			if request.Path, err = currentFolder(); err != nil {
				return err
			}
			undone, err := s.UndoApply(ctx, request)
			if err != nil {
				return err
			}
			return a.print(undone, describeUndone(undone))
		}),
	}
}

func describeUndone(undone api.Undone) string {
	lines := []string{fmt.Sprintf("undid the apply of %s to %s", when(&undone.AppliedAt), oneLine(undone.Path))}
	if undone.Commits > 0 {
		lines = append(lines, "took back "+count(undone.Commits, "commit"))
	}
	if undone.Count > 0 {
		lines = append(lines, "took back the changes to "+describeFiles(undone.Merged))
	}
	if undone.Deleted != nil {
		lines = append(lines, "deleted "+someOf(undone.Deleted))
	}
	return strings.Join(append(lines, "its changes are in the draft "+undone.Draft), "\n")
}
