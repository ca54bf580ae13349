package draft

import (
	"context"
	"errors"
	"os"
	"slices"
)

// HideAgain takes out of the draft what the user has since added to .subletignore, and returns those paths.
func (d *Draft) HideAgain(ctx context.Context) (hidden []string, err error) {
	defer d.drafts.locks.lock(d.folder, false)()
	err = d.use(ctx, func(s *session) (err error) {
		hidden, err = s.hideAgain()
		return err
	})
	return hidden, err
}

func (s *session) hideAgain() (hidden []string, err error) {
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil, nil
	} else if err != nil || s.source.hiding.patterns == s.Patterns {
		return nil, err
	}
	s.source.refusesTracked = true
	defer func() { s.source.refusesTracked = false }()
	before := s.Hidden
	if _, err := s.listHost(true, mostFollowed); err != nil {
		return nil, err
	}
	if err := s.dropHiddenRepositories(); err != nil {
		return nil, err
	}
	if err := s.dropCopies(s.files, s.Hidden); err != nil {
		return nil, err
	}
	s.Patterns = s.source.hiding.patterns
	hidden = slices.DeleteFunc(slices.Clone(s.Hidden), func(name string) bool {
		return slices.Contains(before, name) || s.upper.has(name)
	})
	return hidden, s.save()
}

// dropHiddenRepositories takes the history of hidden folders out of the draft.
func (s *session) dropHiddenRepositories() error {
	all, err := s.readNews()
	if err != nil {
		return err
	}
	for top, known := range s.Repositories {
		if top == "." || !withinAny(top, s.Hidden) {
			continue
		}
		if slices.ContainsFunc(all, func(n news) bool { return n.top == top }) {
			return refusal("%s now hides %s, where the draft has commits; take that line out until they are applied",
				ignoreFile, top)
		}
		slot := s.path(slotPath(known.Slot))
		err := errors.Join(s.files.removeAll(join(top, ".git")), os.RemoveAll(slot), os.MkdirAll(slot+"/objects", 0o755))
		if err != nil {
			return err
		}
		delete(s.Repositories, top)
	}
	return nil
}

// dropCopies removes from one of the draft's trees the copies within some paths that no sandbox has changed.
// They leave the base too, so that is no deletion.
func (s *session) dropCopies(from tree, paths []string) error {
	outer := pathSet{}
	for _, name := range paths {
		outer[name] = true
	}
	copies := pathSet{}
	for name := range s.Base {
		if outer.covers(name) && !s.borrows(name) {
			copies[name] = true
		}
	}
	for _, name := range slices.Backward(sorted(copies)) {
		now, err := from.status(name)
		if err == nil {
			now, err = from.identify(s.Format, name, now)
		}
		if err != nil {
			return err
		}
		if now.entry == s.Base[name].Entry && from.remove(name, now.Kind) == nil {
			delete(s.Base, name)
		}
	}
	return nil
}

// hasOutdatedLayer reports whether .subletignore has changed since the borrowed files were chosen.
func (d *Draft) hasOutdatedLayer() bool { return d.Layer != "" && d.LayerPatterns != d.Patterns }

// checkLayer refuses a further sandbox while the overlay of the others shows what the user has since hidden.
func (s *session) checkLayer() error {
	if !s.hasOutdatedLayer() {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	plan, err := s.planLayer(s.Borrowed)
	for _, name := range append(plan.hidden, s.Hidden...) {
		if s.borrows(name) && s.files.has(name) && !s.upper.has(name) {
			return refusal("%s now hides %s, which the draft's running sandboxes have; end them first",
				ignoreFile, name)
		}
	}
	return err
}
