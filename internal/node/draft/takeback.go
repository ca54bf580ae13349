package draft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
)

// HasChangesOf reports whether the draft still has just what an apply has given the folder.
func (d *Draft) HasChangesOf(ctx context.Context, last LastApply) (has bool, err error) {
	err = d.use(ctx, func(s *session) error {
		draft := s.emptyView(s.files)
		for name, step := range last.journal.Base {
			now, err := draft.current(name)
			if merged, found := last.journal.Files[name]; err != nil || now != step.After && (!found || now != merged.New) {
				return err
			}
		}
		for _, step := range last.journal.History {
			tip, branch := s.draftTip(step.Top), step.Before.Branch
			if landed, moved := step.Refs[branch]; moved && tip != step.After.Head && tip != landed.New {
				return nil
			}
		}
		has = true
		return nil
	})
	return has, err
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
		// A listing passes over the borrowed folders that are untouched, and would miss a deletion there.
		for above := range upwards(path.Dir(name)) {
			if err := s.copyUp(above); err != nil {
				return err
			}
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
	known = known.clone()
	for name, m := range step.Refs {
		// A new draft has the host's commits, and so has one that has followed the folder since.
		hasHostsCommits := s.ID != draftID || known.Head == m.New && m.New != step.After.Head
		switch {
		case name == known.Branch && hasHostsCommits:
			known.Head, known.Refs[name] = m.Old, m.Old
			// Those commits do not build on what the user had uncommitted.
			known.Versions = map[string][]version{}
			for inside := range step.Index {
				known.Versions[inside] = []version{{}}
			}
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
			known.Head, known.Versions = step.Before.Head, step.Before.Versions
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
