package draft

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/state"
)

// A LastApply is the apply that an undo would take back.
type LastApply struct {
	// Options are those of its draft, which DraftID and DraftName name. That may be gone.
	Options
	DraftID, DraftName string
	// Finished is set, and nothing else, if an undo that had failed has just been completed.
	Finished *api.Undone

	home    string
	journal journal
}

// LastApply finds the last one that has changed a folder.
// It refuses one that cannot be undone without destroying later work.
func (s *Store) LastApply(ctx context.Context, folder string, user api.GitUser) (LastApply, error) {
	last, err := s.lastApplyTo(ctx, s.lastAppliedAround(folder), user)
	if errors.Is(err, fs.ErrNotExist) {
		err = api.Errorf(api.NotFound, "there is nothing to undo: this folder has had no apply in the last week; "+
			"for one to a folder below it, undo there")
	}
	return last, explain(err)
}

// lastAppliedAround starts from the nearest folder, at or above this one, that has had an apply.
// An apply to one further up that has changed that folder, or to one further down, may be later.
func (s *Store) lastAppliedAround(folder string) string {
	var around, inside []string
	last := map[string]string{}
	for _, applies := range entriesIn(s.State.Path(state.Applies)) {
		for _, home := range entriesIn(applies) {
			name, err := os.ReadFile(filepath.Join(home, folderFile))
			if err != nil {
				continue
			}
			last[string(name)] = filepath.Base(home)
			if disk.Within(folder, string(name)) {
				around = append(around, string(name))
			} else if disk.Within(string(name), folder) {
				inside = append(inside, string(name))
			}
			break
		}
	}
	if around == nil {
		return folder
	}
	nearest := slices.MaxFunc(around, func(a, b string) int { return len(a) - len(b) })
	around = slices.DeleteFunc(around, func(outer string) bool {
		return outer != nearest && !hasChanged(filepath.Join(s.appliesOf(outer), last[outer]), nearest)
	})
	return slices.MaxFunc(append(around, inside...), func(a, b string) int { return strings.Compare(last[a], last[b]) })
}

// hasChanged reports whether an apply has changed a file in a folder below its own.
func hasChanged(home, folder string) bool {
	var j journal
	if readGob(filepath.Join(home, finishedJournal), &j) != nil {
		return true // it is unfinished, and comes first
	}
	for name := range j.Files {
		if disk.Within(filepath.Join(j.Folder, name), folder) {
			return true
		}
	}
	return false
}

func (s *Store) lastApplyTo(ctx context.Context, folder string, user api.GitUser) (last LastApply, err error) {
	defer s.locks.lock(folder, true)()
	if applies := entriesIn(s.appliesOf(folder)); len(applies) > 0 {
		home := applies[0]
		// The user is repeating an undo that has failed, and means no earlier apply.
		draftName, err := os.ReadFile(filepath.Join(home, undoingFile))
		if err == nil && readGob(filepath.Join(home, unfinishedJournal), &last.journal) == nil {
			last.Finished = new(last.journal.undone(string(draftName)))
			return last, s.rollBackUnfinished(ctx, folder)
		}
	}
	if err := s.rollBackUnfinished(ctx, folder); err != nil {
		return last, err
	}
	applies := entriesIn(s.appliesOf(folder))
	if len(applies) == 0 {
		return last, fs.ErrNotExist
	}
	last.home = applies[0]
	if err := readGob(filepath.Join(last.home, finishedJournal), &last.journal); err != nil {
		return last, err
	}
	if len(user.GitEnv) > 0 {
		last.journal.GitUser = user
	}
	last.Options, last.DraftID, last.DraftName = last.journal.Options, last.journal.DraftID, last.journal.DraftName
	return last, s.reverse(ctx, last.home, last.journal, (*reversal).checkUntouched)
}

// checkUntouched refuses if the folder has later work where the apply has changed something.
func (r *reversal) checkUntouched() error {
	var edited []string
	for _, name := range sorted(r.journal.Files) {
		isEdited, err := r.isEdited(name)
		if err != nil {
			return err
		}
		if isEdited {
			edited = append(edited, name)
		}
	}
	for _, place := range r.journal.Arrivals {
		if isUsed, err := r.hasLaterHistory(place); err != nil {
			return err
		} else if isUsed {
			edited = append(edited, place)
		}
	}
	if len(edited) > 0 {
		const most = 20
		if len(edited) > most {
			edited = append(edited[:most], "and more")
		}
		return refusal("nothing was undone, since that would destroy later changes to: %s", strings.Join(edited, ", "))
	}
	for _, step := range r.journal.History {
		if err := r.checkRefs(step); err != nil {
			return err
		}
	}
	return nil
}

// hasLaterHistory is for a repository that the apply has brought. Later applies that were undone have left only packs,
// logs and the same refs.
func (r *reversal) hasLaterHistory(place string) (has bool, err error) {
	var hasPacks bool
	has = r.host.has(place + "/worktrees")
	err = r.host.each(place+"/objects", func(name string, c child) error {
		if _, known := r.journal.Files[name]; !known && !c.isFolder {
			isPack := within(name, place+"/objects/pack")
			hasPacks, has = hasPacks || isPack, has || !isPack
		}
		return nil
	})
	at := slices.IndexFunc(r.journal.History, func(step historyStep) bool { return join(step.Top, ".git") == place })
	if err != nil || has || at < 0 {
		return has || hasPacks, err
	}
	brought := r.journal.History[at]
	host, err := r.source.repositoryAt(r.ctx, brought.Top)
	if err != nil || host == nil || host.isOuter {
		return false, err
	}
	listed, err := host.feed(r.ctx, "", "for-each-ref", "--format=%(objectname) %(refname)")
	for line := range strings.Lines(listed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		has = has || brought.After.Refs[name] != id
	}
	return has, err
}

// clearArrivals removes what later applies have left in the new repositories, which was just found to be no work.
// Unlike a rollback, it is not safe to repeat later.
func (r *reversal) clearArrivals() (err error) {
	for _, place := range r.journal.Arrivals {
		if filepath.Base(place) == ".git" {
			for _, name := range []string{"objects/pack", "logs", "refs"} {
				err = errors.Join(err, r.host.removeAll(place+"/"+name))
			}
		}
	}
	return err
}

func (r *reversal) isEdited(name string) (bool, error) {
	step := r.journal.Files[name]
	now, err := r.now(name)
	switch {
	case err != nil || now.entry == step.Old:
		return false, err
	case r.journal.isNewIndex(name):
		return false, nil
	case now.Kind == folder && step.New.Kind == folder && step.Old.hasContent():
		children, err := r.host.children(name)
		return slices.ContainsFunc(children, func(c child) bool {
			return r.journal.Files[join(name, c.name)].New.Kind == absent
		}), err
	case now.Kind == folder && step.New.Kind == folder, now.Kind == absent && step.New.Kind == folder:
		return false, nil
	case now.entry != step.New:
		return true, nil
	}
	number, wasReplaced := r.replaced[name]
	if !wasReplaced || r.journal.Ignored[name] {
		return false, nil
	}
	// The journal has a hard link, and the file may have had another, through which it was changed since.
	kept, err := r.kept.identify(r.journal.Format, number, status{entry: step.Old})
	return kept.ID != step.Old.ID, err
}

func (r *reversal) checkRefs(step historyStep) error {
	if len(step.Refs) == 0 {
		return nil
	}
	host, err := r.source.repositoryAt(r.ctx, step.Top)
	if err != nil || host == nil || host.isOuter {
		return err
	}
	for name, m := range step.Refs {
		now, err := r.refAt(host, name)
		switch isCheckedOut := name == host.branch; {
		case err != nil:
			return err
		case now != m.New && now != m.Old:
			return refusal("nothing was undone, since %s has later commits", shortName(name))
		case name == step.Before.Branch && !isCheckedOut:
			return refusal("nothing was undone, since the apply was to %s; switch back to it first", shortName(name))
		case name != step.Before.Branch && isCheckedOut:
			return refusal("nothing was undone, since that would delete %s, which is checked out", shortName(name))
		}
	}
	for name, one := range step.Index {
		if staged := host.staged[name]; staged != one.New && staged != one.Old {
			return refusal("nothing was undone, since %s has been staged since", join(step.Top, name))
		}
	}
	return nil
}

// Undo takes back an apply, whose changes this draft then has. It is that apply's draft, or a new one of its folder.
// In the second case, origin may be the apply's draft, which then no longer counts them as applied.
func (d *Draft) Undo(ctx context.Context, last LastApply, origin *Draft) (undone api.Undone, err error) {
	j := last.journal
	err = d.useAlone(ctx, j.GitUser, func(s *session) error {
		if applies := entriesIn(s.drafts.appliesOf(j.Folder)); len(applies) == 0 || applies[0] != last.home {
			return refusal("another apply or undo has come between; look at the folder, and undo again")
		}
		err := s.drafts.reverse(ctx, last.home, j, func(r *reversal) error {
			if err := r.checkUntouched(); err != nil {
				return err
			}
			if err := s.takeBack(r); err != nil || origin == nil {
				return err
			}
			// Only a holder of the folder's exclusive lock takes the locks of two drafts.
			return origin.useUnderLock(ctx, func(s *session) error { return s.takeBack(r) })
		})
		if err != nil {
			return err
		}
		if err := writeAtomically(filepath.Join(last.home, undoingFile), []byte(s.Name), true); err != nil {
			return err
		}
		if err := renameJournal(last.home, finishedJournal, unfinishedJournal); err != nil {
			return err
		}
		ctx := context.WithoutCancel(ctx)
		_ = s.drafts.reverse(ctx, last.home, j, (*reversal).clearArrivals) // what stays is harmless
		if err := s.drafts.rollBack(ctx, last.home, j); err != nil {
			return refusal("the undo has begun, and cannot go on: %v. Mend that, and undo again", err)
		}
		return nil
	})
	return j.undone(d.Name), err
}

func (j journal) undone(draftName string) api.Undone {
	files := changes{}
	for name, step := range j.Files {
		if !withinAny(name, j.Arrivals) {
			files[name] = step
		}
	}
	undone := api.Undone{Merged: files.summary(), Commits: j.Commits, Path: j.Folder, AppliedAt: j.At, Draft: draftName}
	for _, step := range j.History {
		for _, name := range sorted(step.Refs) {
			if step.Refs[name].Old == "" && name != step.Before.Branch {
				undone.Deleted = firstNamed(append(undone.Deleted, name))
			}
		}
	}
	return undone
}
