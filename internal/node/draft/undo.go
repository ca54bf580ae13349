package draft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// A LastApply is the apply that an undo would take back.
type LastApply struct {
	// Options are those of its draft, which DraftID and DraftName name. That may be gone.
	Options
	DraftID, DraftName string

	home    string
	journal journal
}

// LastApply finds the last one to a folder, or else to the nearest folder above it that has had any.
// It refuses one that cannot be undone without destroying later work.
func (s *Store) LastApply(ctx context.Context, folder string, user api.GitUser) (LastApply, error) {
	for ; ; folder = filepath.Dir(folder) {
		last, err := s.lastApplyTo(ctx, folder, user)
		if !errors.Is(err, fs.ErrNotExist) {
			return last, explain(err)
		}
		if folder == "/" {
			return last, api.Errorf(api.NotFound, "there is nothing to undo: no apply has changed this folder in the last week")
		}
	}
}

func (s *Store) lastApplyTo(ctx context.Context, folder string, user api.GitUser) (last LastApply, err error) {
	lock := s.lockOf(folder)
	lock.Lock()
	defer lock.Unlock()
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
		err := r.host.each(place+"/objects", func(name string, c child) error {
			if _, known := r.journal.Files[name]; !known && !c.isFolder && !slices.Contains(edited, place) {
				edited = append(edited, place)
			}
			return nil
		})
		if err != nil {
			return err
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

func (r *reversal) isEdited(name string) (bool, error) {
	step := r.journal.Files[name]
	now, err := r.now(name)
	switch {
	case err != nil || now.entry == step.Old:
		return false, err
	case path.Base(name) == "index" && slices.Contains(r.journal.Arrivals, path.Dir(name)):
		return false, nil // which any git status writes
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
	kept, err := r.kept.identify(r.Format, number, status{entry: step.Old})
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
func (d *Draft) Undo(ctx context.Context, last LastApply) (undone api.Undone, err error) {
	j := last.journal
	err = d.useAlone(ctx, j.GitUser, func(s *session) error {
		if applies := entriesIn(s.drafts.appliesOf(j.Folder)); len(applies) == 0 || applies[0] != last.home {
			return refusal("another apply or undo has come between; look at the folder, and undo again")
		}
		err := s.drafts.reverse(ctx, last.home, j, func(r *reversal) error {
			if err := r.checkUntouched(); err != nil {
				return err
			}
			return s.takeBack(r)
		})
		if err != nil {
			return err
		}
		if err := renameJournal(last.home, finishedJournal, unfinishedJournal); err != nil {
			return err
		}
		return s.drafts.rollBack(context.WithoutCancel(ctx), last.home, j)
	})
	files := changes{}
	for name, step := range j.Files {
		if !withinAny(name, j.Arrivals) {
			files[name] = step
		}
	}
	return api.Undone{Merged: files.summary(), Path: j.Folder, AppliedAt: j.At, Draft: d.Name}, err
}

// takeBack moves the base back to before an apply, so that the draft differs from it by that apply's changes again.
func (s *session) takeBack(r *reversal) error {
	j := r.journal
	restored := pathSet{}
	for name, step := range j.Base {
		if s.ID == j.DraftID && s.Base[name].Entry == step.After {
			s.setBase(name, record{Entry: step.Before.Entry, Ignored: step.Before.Ignored})
			restored[name] = true
		}
	}
	// Where the draft has the folder's own version, its base must become what the folder had.
	for _, name := range sorted(j.Files) {
		step := j.Files[name]
		if restored[name] || slices.ContainsFunc(j.Arrivals, func(place string) bool {
			return within(name, place) && path.Base(place) == ".git"
		}) {
			continue
		}
		_, known := s.Base[name]
		if s.ID != j.DraftID && !known && step.New.Kind != absent {
			if err := s.fetch(name, step.New); err != nil {
				return err
			}
		} else if s.Base[name].Entry != step.New {
			continue
		}
		if err := s.keepReplaced(r, name); err != nil {
			return err
		}
		s.setBase(name, record{Entry: step.Old, Ignored: j.Ignored[name]})
	}
	for _, step := range j.History {
		if err := s.takeBackHistory(step, j.DraftID); err != nil {
			return err
		}
	}
	s.Branched = ""
	return s.save()
}

func (s *session) setBase(name string, r record) {
	if s.Base[name] = r; r.Entry.Kind == absent {
		delete(s.Base, name)
	}
}

// fetch gives a new draft its own copy of a file that it has hidden or borrowed.
func (s *session) fetch(name string, e entry) error {
	if e.Kind == folder {
		return errors.Join(s.files.makeFolders(name), s.files.chmod(name, e.Perm))
	}
	content, now, err := s.host.content(name, e.Kind)
	if err != nil {
		return err
	}
	defer content.Close()
	copied := newFile{entry: e, modified: now.Modified, fill: func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}}
	return errors.Join(s.files.makeFolders(path.Dir(name)), s.files.replace(name, s.ID, copied, nil))
}

// keepReplaced stores the content that a file had before the apply.
func (s *session) keepReplaced(r *reversal, name string) error {
	number, found := r.replaced[name]
	if !found || r.journal.Ignored[name] {
		return nil
	}
	content, now, err := r.kept.content(number, r.journal.Files[name].Old.Kind)
	if err != nil {
		return err
	}
	defer content.Close()
	if now.Size > maxStoredBytes {
		return nil
	}
	var whole bytes.Buffer
	if _, err := whole.ReadFrom(content); err != nil {
		return err
	}
	_, err = s.store.put("blob", whole.Bytes())
	return err
}

func (s *session) takeBackHistory(step historyStep, draftID string) error {
	known, found := s.Repositories[step.Top]
	if !found {
		return nil
	}
	if step.Before.Format == "" {
		// The repository is new to the folder again. The draft's copy may need the linked objects, so its slot stays.
		known.Head, known.Refs = "", map[string]string{}
		s.Repositories[step.Top] = known
		return nil
	}
	gitDir, err := s.gitDirOf(step.Top)
	if err != nil || gitDir == "" {
		return err
	}
	known.Refs = orEmpty(known.Refs)
	for name, m := range step.Refs {
		switch {
		case name == known.Branch && known.Head == m.New && m.New != step.After.Head, name == known.Branch && s.ID != draftID:
			known.Head, known.Refs[name] = m.Old, m.Old
		case name != step.Before.Branch && s.ID != draftID:
			// Only the folder has this ref, which is about to go.
			own := "refs/undone/" + strings.TrimPrefix(name, "refs/")
			if err := s.files.writeText(gitDir+"/"+own, m.New+"\n"); err != nil {
				return err
			}
		}
	}
	if s.ID == draftID {
		if known.Head == step.After.Head {
			known.Head = step.Before.Head
		}
		for name, id := range step.After.Refs {
			if known.Refs[name] == id {
				known.Refs[name] = step.Before.Refs[name]
			}
		}
	}
	s.Repositories[step.Top] = known
	return nil
}
