package draft

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"
)

// A hostLister lists the folder, without what is hidden, borrowed, or too large to copy.
type hostLister struct {
	*session
	withIgnored bool
	mostCopied  size
	mu          sync.Mutex
}

// listHost also brings up to date what the draft remembers of the folder's rules.
func (s *session) listHost(withIgnored bool, most size) (*listing, error) {
	s.watcher.add(s.host, ".")
	l, err := list(s.ctx, s.host, &hostLister{session: s, withIgnored: withIgnored, mostCopied: most}, len(s.Base))
	if err == nil && withIgnored {
		s.Hidden = l.hidden
	}
	return l, err
}

func (h *hostLister) enter(name string, hasGit bool, in *scope) error {
	if !hasGit && name != "." {
		return nil
	}
	repository, err := h.source.repositoryAt(h.ctx, name)
	if repository == nil {
		return err
	}
	in.repository = repository
	in.top = name
	in.rules = rulesAt(name, repository.excludes)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Excludes[name] = repository.excludes
	return nil
}

func (h *hostLister) tracks(name string, in scope) bool {
	return in.repository != nil && in.repository.tracked[relativeTo(in.top, name)]
}

func (h *hostLister) admits(l *listing, name string, s status, _ scope) (bool, error) {
	if hidden, err := h.source.hides(h.ctx, name, s.Kind == folder); hidden || err != nil {
		l.add(&l.hidden, name)
		return false, err
	}
	if s.ignored && !h.withIgnored {
		return false, nil
	}
	if s.ignored && h.isLarge(l, name, s) {
		l.add(&l.large, name)
		return false, nil
	}
	if s.Kind == folder {
		h.watcher.add(h.host, name)
	}
	return true, nil
}

// A size is what an ignored file or folder may have, and still be copied.
type size struct {
	entries int
	bytes   int64
}

var (
	mostCopied = size{256, 4 << 20}
	// mostFollowed is for where borrowing would not do, or cannot begin while sandboxes run.
	mostFollowed = size{5000, 64 << 20}

	errLarge = errors.New("it is large")
)

func (h *hostLister) isLarge(l *listing, name string, s status) bool {
	l.mu.Lock()
	inCopiedFolder := l.files[path.Dir(name)].ignored
	l.mu.Unlock()
	if _, borrowed := slices.BinarySearch(h.Borrowed, name); borrowed || h.NoOverlays || inCopiedFolder {
		return borrowed
	}
	left := h.mostCopied
	// An ordinary user's overlay cannot rename a folder above one that it borrows, and git mv would fail there.
	if h.ReadOnly || h.drafts.Rootless && path.Dir(name) != "." {
		left = mostFollowed
	}
	if s.Kind != folder {
		return s.Size > left.bytes
	}
	err := h.host.each(name, func(inner string, _ child) error {
		now, _ := h.host.status(inner)
		left.entries--
		if now.Kind == file {
			left.bytes -= now.Size
		}
		if left.entries < 0 || left.bytes < 0 {
			return errLarge
		}
		return nil
	})
	return err != nil && !errors.Is(err, fs.ErrPermission)
}
