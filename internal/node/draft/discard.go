package draft

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
)

// Discard puts some paths of the draft back to its base. It leaves commits alone.
func (d *Draft) Discard(ctx context.Context, paths []string) (result api.Merged, err error) {
	err = d.useWithHost(ctx, func(s *session) error {
		draft, err := s.viewDraft(selection{withIgnored: true})
		if err == nil {
			err = draft.checkPaths(paths)
		}
		if err != nil {
			return err
		}
		back := changes{}
		for name, step := range draft.changes {
			if withinAny(name, paths) {
				back[name] = change{step.New, step.Old}
			}
		}
		result, err = s.putBack(draft, back)
		return err
	})
	return result, err
}

// repair puts back the copies that a power cut has left empty, and that would pass for changes.
// A new draft does not wait for them to reach the disk. No command can empty a file and leave its time as it was.
func (s *session) repair() error {
	draft := s.emptyView(s.files)
	back := changes{}
	for name, known := range s.Base {
		if copied := known.Stamps[draftSide]; known.Entry.Kind == file && copied.Size > 0 {
			now, err := s.upper.status(name)
			if err == nil && now.Kind == file && now.Size == 0 && now.Modified == copied.Modified {
				draft.files[name] = now
				back[name] = change{now.entry, known.Entry}
			}
		}
	}
	if len(back) == 0 {
		return nil
	}
	if err := s.openHost(); err != nil {
		return err
	}
	_, err := s.putBack(draft, back)
	return err
}

func (s *session) putBack(draft *view, back changes) (api.Merged, error) {
	m, host, err := s.planDiscard(draft, back)
	if err != nil {
		return api.Merged{}, err
	}
	if err := s.writerFor(draft, host, m.writes, host.isIgnored).carryOut(m.writes.changes()); err != nil {
		return api.Merged{}, err
	}
	return m.writes.changes().summary(), s.save()
}

// planDiscard takes from the folder what the store has no content for: ignored files, and very large ones.
func (s *session) planDiscard(draft *view, back changes) (*merge, *view, error) {
	var ids []string
	for _, step := range back {
		if step.New.hasContent() {
			ids = append(ids, step.New.ID)
		}
	}
	lacking, err := s.store.missing(s.ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	host := s.emptyView(s.host)
	m := &merge{writes: writes{}}
	for name, step := range back {
		planned := write{change: step}
		if lacking[step.New.ID] {
			hidden, err := s.source.hidesAnyOf(s.ctx, name, false)
			now, readErr := host.current(name)
			if err = errors.Join(err, readErr); err != nil {
				return nil, nil, err
			}
			if hidden || !now.hasContent() {
				now = entry{}
			}
			planned.New, planned.from = now, name
			s.setBase(name, record{Entry: now, Ignored: s.Base[name].Ignored})
		}
		m.writes[name] = planned
	}
	if err := errors.Join(m.keepFullFolders(draft), m.addMissingFolders(draft, host)); err != nil {
		return nil, nil, err
	}
	if len(m.conflicts) > 0 {
		return nil, nil, refusal("%s is in the way; discard it too", m.conflicts[0])
	}
	return m, host, nil
}
