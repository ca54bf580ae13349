package draft

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// learnBorrowed adds to the base the borrowed paths that a sandbox has changed or deleted, as the host has them.
// It leaves out those that the host has changed too, which then can be neither overwritten nor deleted.
func (s *session) learnBorrowed(l *listing, withIgnored bool) error {
	var names []string
	for name := range l.files {
		if _, known := s.Base[name]; !known && s.borrows(name) {
			names = append(names, name)
		}
	}
	if s.Layer == "" || len(names) == 0 && !withIgnored {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	if withIgnored {
		deleted, err := s.deletedBorrowed(l)
		if err != nil {
			return err
		}
		names = append(names, deleted...)
	}
	layer, err := openOwn(filepath.Join(s.drafts.layerPath(s.Layer), treeName), account{})
	if err != nil {
		return err
	}
	defer layer.close()
	originals := make([]status, len(names))
	err = inParallel(s.ctx, len(names), func(i int) (err error) {
		originals[i], err = s.original(layer, names[i])
		return err
	})
	for i, name := range names {
		if originals[i].Kind != absent {
			s.Base[name] = record{Entry: originals[i].entry, Ignored: true}
		}
	}
	return err
}

// deletedBorrowed returns the host's borrowed paths that are neither in the draft nor in the base.
func (s *session) deletedBorrowed(l *listing) (names []string, err error) {
	visit := func(name string, c child) error {
		hidden, err := s.source.hides(s.ctx, name, c.isFolder)
		if err != nil {
			return err
		}
		if hidden || l.skipped[name] || isReserved(path.Base(name)) {
			return fs.SkipDir
		}
		_, listed := l.files[name]
		if _, known := s.Base[name]; !listed && !known && s.wasDeleted(name) {
			names = append(names, name)
		}
		return nil
	}
	for _, name := range s.Borrowed {
		now, err := s.host.status(name)
		if err == nil {
			err = visit(name, child{isFolder: now.Kind == folder})
		}
		if err == nil && !l.skipped.covers(name) {
			err = s.host.each(name, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return names, nil
}

// wasDeleted tells a sandbox's deletion from a file that the host has gained since the overlay looked.
func (s *session) wasDeleted(name string) bool {
	for above := range upwards(name) {
		now, _ := s.upper.status(above)
		if now.Kind != absent && now.Kind != folder || above != name && now.Kind == folder && s.upper.isOpaque(above) {
			return true
		}
	}
	return false
}

// changedAt returns a time before which a sandbox has not changed a borrowed path, in nanoseconds.
func (s *session) changedAt(name string) int64 {
	at := s.Since.UnixNano()
	for above := range upwards(name) {
		at = max(at, s.UntouchedUntil[above])
	}
	// A file that has taken the path's place may stem from an earlier one. Only a copy is as old as the first change.
	if !s.upper.isCopiedUp(name) {
		return at
	}
	opened, err := s.upper.open(name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return at
	}
	defer opened.Close()
	var stat unix.Statx_t
	err = unix.Statx(int(opened.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	if err == nil && stat.Mask&unix.STATX_BTIME != 0 {
		at = max(at, time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()-1)
	}
	return at
}

// original returns the host's file if the draft has borrowed just that, and otherwise the zero status.
func (s *session) original(layer tree, name string) (status, error) {
	now, err := s.host.status(name)
	if err != nil || now.Kind == absent || now.Kind == special {
		return status{}, unlessClosed(err)
	}
	since := s.changedAt(name)
	lent, err := layer.status(name)
	switch {
	case lent.Kind == folder && now.Kind == folder:
	case lent.Kind != absent:
		// Linking changes a file's ctime.
		if lent.Kind != now.Kind || lent.Size != now.Size || lent.Modified != now.Modified || now.Modified > since {
			return status{}, nil
		}
	case err != nil || !isRedirected(layer, name):
		return status{}, err
	case s.isInNewFolder(name, since):
		return status{}, nil
	case now.Kind != folder && now.Changed > since:
		// A file that was unpacked has an old time, but its folder has not. One that has only gained a link is no news.
		if parent, err := s.host.status(path.Dir(name)); err != nil || max(now.Modified, parent.Modified) > since {
			return status{}, err
		}
	}
	now, err = s.host.identify(s.Format, name, now)
	if err != nil {
		return status{}, unlessClosed(err)
	}
	return now, nil
}

// isInNewFolder reports whether a borrowed folder of the host has since been moved or unpacked above a path.
// That gives it a new ctime and leaves its mtime, and those of all in it, as they were.
func (s *session) isInNewFolder(name string, since int64) bool {
	for above := range upwards(name) {
		now, _ := s.host.status(above)
		if s.borrows(above) && now.Kind == folder && now.Changed > since && now.Modified <= since {
			return true
		}
	}
	return false
}

// isCopiedUp reports whether a file of an upper layer began as the overlay's copy of the one beneath.
func (t tree) isCopiedUp(name string) bool {
	content, _, err := t.content(name, file)
	if err != nil {
		return false
	}
	defer content.Close()
	opened, isFile := content.(*os.File)
	has := func(attribute string) bool {
		_, err := unix.Fgetxattr(int(opened.Fd()), attribute, nil)
		return err == nil
	}
	return isFile && (has("trusted.overlay.origin") || has("user.overlay.origin"))
}

func unlessClosed(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func isRedirected(layer tree, name string) bool {
	for above := range upwards(path.Dir(name)) {
		if _, err := unix.Lgetxattr(descriptorPath(layer.top)+"/"+above, redirectAttribute, nil); err == nil {
			return true
		}
	}
	return false
}
