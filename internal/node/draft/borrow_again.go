package draft

import (
	"errors"
	"slices"
	"time"
)

// borrowAgain looks at the borrowed folders while no sandbox has the draft, since they may have something new to hide.
// A draft that follows also gets the ones that are new, or have grown large.
func (s *session) borrowAgain(follows bool) error {
	hidesMore := s.hasOutdatedLayer()
	if s.NoOverlays || !follows && !hidesMore && (s.Layer == "" || s.drafts.Rootless || s.Frozen) {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	if !follows && !hidesMore && !s.mustCopy() {
		return nil // it redirects only to what has nothing to hide
	}
	paths := s.Borrowed
	if follows {
		l, err := s.listHost(true, mostCopied)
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
	// They would cover the host's files in the folders that are borrowed from now on.
	if err := s.dropCopies(s.upper, paths); err != nil {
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
	if s.Layer == before && !hidesMore {
		return nil
	}
	return s.save()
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
