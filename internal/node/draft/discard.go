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
		m, host, err := s.planDiscard(draft, back)
		if err != nil {
			return err
		}
		result = m.writes.changes().summary()
		if err := s.writerFor(draft, host, m.writes, host.isIgnored).carryOut(m.writes.changes()); err != nil {
			return err
		}
		return s.save()
	})
	return result, err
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
	host := &view{tree: s.host, listing: &listing{files: map[string]status{}}, session: s, side: hostSide}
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
