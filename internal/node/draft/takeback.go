package draft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// HasChangesOf reports whether the draft that an apply came from still has all that it gave the folder.
func (d *Draft) HasChangesOf(ctx context.Context, last LastApply) (has bool, err error) {
	err = d.use(ctx, func(s *session) error {
		j := last.journal
		inCommits := map[string]string{}
		for _, step := range j.History {
			if has, err = s.hasCommitsOf(step); !has || err != nil {
				return err
			}
			for name, staged := range step.Index {
				inCommits[join(step.Top, name)] = staged.New.ID
			}
		}
		draft := s.emptyView(s.files)
		for name, step := range j.Base {
			now, err := draft.current(name)
			merged, wasWritten := j.Files[name]
			id, isCommitted := inCommits[name]
			has = now == step.After || wasWritten && now == merged.New || isCommitted && id == step.After.ID
			if !has || err != nil {
				return err
			}
		}
		has = true
		return nil
	})
	return has, err
}

// hasCommitsOf reports whether the draft's refs still lead to all that an undo would take from a repository.
func (s *session) hasCommitsOf(step historyStep) (bool, error) {
	gitDir, err := s.gitDirOf(step.Top)
	if err != nil || gitDir == "" {
		return false, err
	}
	c, err := s.readCheckout(gitDir, step.After.Format)
	if err != nil {
		return false, err
	}
	var wanted []string
	if step.Before.Format == "" {
		wanted = slices.AppendSeq(strings.Fields(step.After.Head), maps.Values(step.After.Refs))
	}
	for name, m := range step.Refs {
		switch {
		case name == step.Before.Branch && s.Repositories[step.Top].Head != m.New:
			wanted = append(wanted, step.After.Head) // which may have had another id in the folder
		case m.New == s.BranchedTip:
			if work, err := s.unapplied(); err != nil || work.digest != s.Branched {
				return false, err
			}
		default:
			wanted = append(wanted, m.New)
		}
	}
	tips := slices.AppendSeq(strings.Fields(c.head), maps.Values(c.refs))
	wanted = slices.DeleteFunc(wanted, func(id string) bool { return slices.Contains(tips, id) })
	if len(wanted) == 0 {
		return true, nil
	}
	q, err := s.quarantine(c, step.After.Format)
	for _, id := range wanted {
		var lacking []string
		if err == nil {
			lacking, err = q.commitsOf(s.ctx, id, tips...)
		}
		if err != nil || len(lacking) > 0 {
			return false, unlessGitFailed(err)
		}
	}
	return true, nil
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
	for name, step := range j.Base {
		s.forgetSince(name, step.After)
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
			known.setHead(m.Old)
			known.Refs[name] = m.Old
		case name != step.Before.Branch && s.ID != draftID:
			// Only the folder has this ref, which is about to go.
			own := "refs/undone/" + strings.TrimPrefix(name, "refs/")
			if err := s.files.writeText(gitDir+"/"+own, m.New+"\n"); err != nil {
				return err
			}
		}
	}
	if s.ID != draftID || known.IndexOf != step.Before.IndexOf {
		// Its index is from after the apply, and the folder's is about to be as before.
		for name, staged := range step.Index {
			known.Staged[name] = staged.Old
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
