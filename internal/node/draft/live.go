package draft

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A LiveFolder is a folder of the host that is not copied, and to which a draft's rules of hiding apply.
type LiveFolder struct {
	Options
	// Usual hides the files that usually hold credentials, besides what the user's own patterns match.
	Usual    bool
	Writable bool
}

// HidesNothing reports whether the folder can be shown with no look at it.
func (f LiveFolder) HidesNothing() bool {
	return !f.Usual && len(f.Hide) == 0 && !exists(f.Folder+"/"+ignoreFile)
}

// FindCovers returns what must be kept from a sandbox that starts now.
func (s *Store) FindCovers(ctx context.Context, f LiveFolder) (runtime.Covers, error) {
	return s.findCovers(ctx, f, nil, true)
}

func (s *Store) findCovers(
	ctx context.Context, f LiveFolder, w *watcher, refusesTracked bool,
) (covers runtime.Covers, err error) {
	host, err := openFolder(f.Folder)
	if err != nil {
		return covers, err
	}
	defer host.close()
	if f.HidesNothing() {
		return covers, nil
	}
	live := s.newSource(f.Options)
	live.refusesTracked, live.needsNoGit, live.watcher = refusesTracked, true, w
	if err := live.reopen(host); err != nil {
		return covers, explain(err)
	}
	if !f.Usual {
		live.hiding.usual = nil
	}
	found, err := live.survey(ctx, ".", false)
	if err != nil {
		return covers, explain(err)
	}
	covers = runtime.Covers{Hidden: slices.Sorted(slices.Values(found.hidden)), Replaced: map[string][]byte{}}
	for name, config := range found.settings {
		listed, err := privateGit("/").feed(ctx, config, "config", "--file", "-", "--list", "-z")
		if unlessGitFailed(err) != nil && !errors.Is(err, errNoGit) {
			return covers, err
		}
		covers.Replaced[name] = []byte(parseSettings(listed).harmless(layoutKeys).String())
	}
	return covers, nil
}

// A CoverWatch keeps a live folder's secrets from one sandbox while the host adds and replaces files.
//
// A hidden file that is replaced is covered again at once, and a new one before the next command. In a writable folder
// a new one is no sooner, since it may be that of a command which runs, such as a key that a test has just made.
type CoverWatch struct {
	drafts  *Store
	folder  LiveFolder
	watcher *watcher
	// last is the result of the last look.
	last atomic.Pointer[runtime.Covers]

	coverMu sync.Mutex
	cover   func(context.Context, runtime.Covers) error
}

// WatchCovers returns a watch that has not looked yet. Close it afterwards.
func (s *Store) WatchCovers(f LiveFolder) *CoverWatch {
	const events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_CLOSE_WRITE
	return &CoverWatch{drafts: s, folder: f, watcher: newWatcher(events)}
}

// Close ends the watch.
func (c *CoverWatch) Close() { c.watcher.close() }

// First is [Store.FindCovers], for the sandbox that the watch is for.
func (c *CoverWatch) First(ctx context.Context) (covers runtime.Covers, err error) {
	err = c.watcher.refresh(func() (err error) {
		covers, err = c.drafts.findCovers(ctx, c.folder, c.watcher, true)
		return err
	})
	c.last.Store(&covers)
	return covers, err
}

// Start has the watch call cover, which hides what still shows, whenever that may be needed.
func (c *CoverWatch) Start(cover func(context.Context, runtime.Covers) error) {
	c.cover = cover
	changed := make(chan struct{}, 1)
	if c.last.Load() == nil {
		signal(changed) // the sandbox is an earlier server's
	}
	go c.coverInBackground(changed)
	go c.lookInBackground(changed)
}

// Refresh returns when all is covered that the folder had as it was called. It comes after [CoverWatch.Start].
func (c *CoverWatch) Refresh(ctx context.Context) error {
	return c.watcher.refresh(func() error {
		covers, err := c.drafts.findCovers(ctx, c.folder, c.watcher, false)
		if err == nil {
			c.last.Store(&covers)
		} else if !errors.Is(err, ErrNoFolder) {
			return err
		}
		return c.coverLast(ctx)
	})
}

func (c *CoverWatch) coverLast(ctx context.Context) error {
	c.coverMu.Lock()
	defer c.coverMu.Unlock()
	if last := c.last.Load(); last != nil && len(last.Hidden)+len(last.Replaced) > 0 {
		return c.cover(ctx, *last)
	}
	return nil
}

// coverInBackground leaves its errors to the next command's Refresh, which meets them too.
func (c *CoverWatch) coverInBackground(changed chan<- struct{}) {
	defer close(changed)
	for w := c.watcher; w.await(w.blind.Load()); {
		began := time.Now()
		w.drain()
		_ = c.coverLast(w.open)
		if !c.folder.Writable {
			signal(changed)
		}
		time.Sleep(time.Since(began))
	}
}

// lookInBackground runs by itself, since a look at a large folder takes long. It takes a tenth of the time at most.
func (c *CoverWatch) lookInBackground(changed <-chan struct{}) {
	for range changed {
		began := time.Now()
		_ = c.Refresh(c.watcher.open)
		time.Sleep(9 * time.Since(began))
	}
}
