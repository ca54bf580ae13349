package draft

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

// A session is one call's access to a draft, whose lock it holds.
type session struct {
	*Draft
	ctx   context.Context
	store objectStore
	// files is the draft as a sandbox sees it, and upper is that without all that it borrows.
	files, upper tree
	// host is open only after [session.openHost].
	host    tree
	watcher *watcher
	// stopsAtConflict makes a sync merge nothing if any file conflicts.
	stopsAtConflict bool
	// spent is what [session.spend] has counted.
	spent atomic.Int64
	// hasSettled says that the kernel remembers redirects that are gone.
	hasSettled atomic.Bool
	// tips caches [session.draftTip].
	tips    map[string]string
	closers []func()
}

// maxAttempts is how often a call starts over because a file has changed under it.
const maxAttempts = 3

var errDeleted = api.Errorf(api.NotFound, "the draft has been deleted")

// use calls f with a session.
func (d *Draft) use(ctx context.Context, f func(*session) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return errDeleted
	}
	for range maxAttempts {
		if err = d.useOnce(ctx, f); !errors.Is(err, errChanged) {
			break
		}
	}
	return explain(err)
}

func (d *Draft) useOnce(ctx context.Context, f func(*session) error) (err error) {
	s := &session{Draft: d, ctx: ctx, store: openStore(d.path(storeFolder), d.Format), watcher: d.following.Load()}
	defer func() {
		for _, step := range s.closers {
			step()
		}
	}()
	if s.upper, err = openOwn(d.Files(), d.user()); err != nil {
		return err
	}
	defer s.upper.close()
	s.files = s.upper
	if err := s.openOverlay(); err != nil {
		return err
	}
	if d.mayBeDamaged {
		if err := s.repair(); err != nil {
			return err
		}
		d.mayBeDamaged = false
	}
	return f(s)
}

// useWithHost is use for a call that reads the folder.
func (d *Draft) useWithHost(ctx context.Context, f func(*session) error) error {
	defer d.drafts.locks.lock(d.folder, false)()
	return d.useUnderLock(ctx, f)
}

// useUnderLock is useWithHost for a caller that has the folder's lock.
func (d *Draft) useUnderLock(ctx context.Context, f func(*session) error) error {
	return d.use(ctx, func(s *session) error {
		if err := s.openHost(); err != nil {
			return err
		}
		return f(s)
	})
}

func (s *session) openHost() (err error) {
	if s.host.top != nil {
		return nil
	}
	if s.host, err = openFolder(s.Folder); err != nil {
		return err
	}
	s.closers = append(s.closers, s.host.close)
	if s.source == nil {
		s.source = s.drafts.newSource(s.Options)
	}
	return s.source.reopen(s.host)
}

// ErrNoFolder means that a folder of the host is not where it was.
var ErrNoFolder = api.Errorf(api.Conflict, "the folder is gone from the server's machine, or a link has taken its "+
	`place; put it back, or get the draft's changes with "sublet diff"`)

func openFolder(name string) (tree, error) {
	host, err := openForeign(name)
	if isAbsent(err) {
		err = ErrNoFolder
	}
	return host, err
}

func refusal(format string, args ...any) error { return api.Errorf(api.Conflict, format, args...) }

// explain gives the caller the cause of a failure that comes of their files, and that they can mend.
func explain(err error) error {
	_, byGit := errors.AsType[*gitError](err)
	if _, explained := errors.AsType[*api.Error](err); explained {
		return err
	}
	switch {
	case errors.Is(err, errChanged):
		return refusal("%v; try again when nothing writes to it", err)
	case byGit || isAboutAFile(err):
		return refusal("%v", err)
	}
	return err
}

// useAlone is [Draft.use] for a call that changes the folder.
func (d *Draft) useAlone(ctx context.Context, user api.GitUser, f func(*session) error) error {
	defer d.drafts.locks.lock(d.folder, true)()
	if err := d.drafts.rollBackUnfinished(ctx, d.folder); err != nil {
		return explain(err)
	}
	return d.use(ctx, func(s *session) error {
		// The user's own settings are in no file that is watched, and may have changed.
		if len(user.GitEnv) > 0 {
			s.GitUser = user
		}
		s.source = nil
		if err := s.openHost(); err != nil {
			return err
		}
		return f(s)
	})
}

// scratch returns an empty folder that goes with the session.
func (s *session) scratch() (string, error) {
	name, err := os.MkdirTemp(s.drafts.State.Path(state.Trash), "draft-")
	if err == nil {
		s.closers = append(s.closers, func() { _ = os.RemoveAll(name) }) // or else the next start does
	}
	return name, err
}

// scratchRepository returns an empty bare repository, and its files. Both go with the session.
func (s *session) scratchRepository(f format, alternates []string) (objectStore, tree, error) {
	name, err := s.scratch()
	if err != nil {
		return objectStore{}, tree{}, err
	}
	files, err := openOwn(name, account{})
	if err != nil {
		return objectStore{}, tree{}, err
	}
	s.closers = append(s.closers, files.close)
	made := openStore(name, f)
	return made, files, made.create(alternates)
}
