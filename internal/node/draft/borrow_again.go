package draft

import (
	"errors"
	"slices"
	"time"
)

// borrowAgain looks at the borrowed folders while no sandbox has the draft, since they may have something new to hide.
// A draft that follows also gets the ones that are new, or have grown large.
func (s *session) borrowAgain(follows bool) error {
	if s.NoOverlays || !follows && (s.Layer == "" || s.drafts.Rootless || s.Frozen) {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	if !follows && !s.mustCopy() {
		return nil // it redirects only to what has nothing to hide
	}
	paths := s.Borrowed
	if follows {
		l, err := s.listHost(true)
		if err != nil {
			return err
		}
		paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(paths, l.large))))
	}
	if len(paths) == 0 {
		return nil
	}
	if err := s.settleAll(); err != nil {
		return err
	}
	// The kernel also remembers what the host's folders had when the overlay first looked.
	if s.files.top != s.upper.top {
		s.files.close()
	}
	s.files = s.upper
	s.dropOverlay()
	lock, err := s.lockOutHolder()
	if err != nil {
		return nil //nolint:nilerr // an ending sandbox has it, and the next one shares it as it is
	}
	defer lock.Close()
	before := s.Layer
	if err := s.dropCopiesIn(paths); err != nil {
		return err
	}
	began := time.Now().UnixNano()
	if _, err := s.borrow(paths); err != nil {
		return err
	}
	s.UntouchedUntil = orEmpty(s.UntouchedUntil)
	for _, name := range paths {
		if !s.upper.has(name) && !s.wasDeleted(name) {
			s.UntouchedUntil[name] = began
		}
	}
	// An earlier time, after a crash, only makes for a conflict too many.
	if s.Layer == before {
		return nil
	}
	return s.save()
}

// dropCopiesIn removes the unchanged copies in folders that are borrowed from now on, which would cover the host's
// files.
func (s *session) dropCopiesIn(paths []string) error {
	added := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return slices.Contains(s.Borrowed, name) })
	if len(added) == 0 {
		return nil
	}
	for _, name := range slices.Backward(sorted(s.Base)) {
		if !withinAny(name, added) {
			continue
		}
		now, err := s.upper.status(name)
		if err == nil {
			now, err = s.upper.identify(s.Format, name, now)
		}
		if err != nil {
			return err
		}
		if now.entry == s.Base[name].Entry && s.upper.remove(name, now.Kind) == nil {
			delete(s.Base, name)
		}
	}
	return nil
}

// followBorrowed lets running sandboxes see that a package manager has changed a folder that is shown as it is.
func (s *session) followBorrowed() error {
	var paths []string
	for _, name := range s.Borrowed {
		s.watcher.add(s.host, name)
		paths = append(paths, descriptorPath(s.host.top)+"/"+name)
	}
	before := s.borrowedStamps
	if s.borrowedStamps = stampsOf(paths); slices.Equal(before, s.borrowedStamps) {
		return nil
	}
	return s.forgetLookups()
}
