package draft

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/runtime"
)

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
	// pinned has, by inode, the paths at which the sandbox sees files and folders whatever the host calls them since.
	pinned map[uint64]string

	coverMu sync.Mutex
	cover   func(context.Context, runtime.Covers) error
}

// WatchCovers returns a watch that has not looked yet. Close it afterwards.
func (s *Store) WatchCovers(f LiveFolder) *CoverWatch {
	var events uint32
	if !f.hidesNothing() {
		events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_CLOSE_WRITE
	}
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
	if err == nil && !c.folder.Writable {
		err = c.findPinned(covers)
	}
	return covers, err
}

// findPinned notes all that is beside a covered path. In a read-only folder, each of those is a mount of its own.
func (c *CoverWatch) findPinned(covers runtime.Covers) error {
	host, err := openFolder(c.folder.Folder)
	if err != nil {
		return err
	}
	defer host.close()
	c.pinned = map[uint64]string{}
	folders := pathSet{}
	for _, name := range covers.Paths() {
		folders[path.Dir(name)] = true
	}
	for folder := range folders {
		children, err := host.children(folder)
		if err != nil {
			return err
		}
		for _, found := range children {
			c.pinned[found.inode] = join(folder, found.name)
		}
	}
	return nil
}

// addPinned also covers each path under the name that the sandbox has for it.
func (c *CoverWatch) addPinned(covers *runtime.Covers) error {
	host, err := openFolder(c.folder.Folder)
	if err != nil {
		return err
	}
	defer host.close()
	namesOf := func(name string) (others []string) {
		for above := range upwards(name) {
			stat, err := host.lstat(above)
			if seenAt, found := c.pinned[stat.Ino]; err == nil && found && seenAt != above {
				others = append(others, seenAt+strings.TrimPrefix(name, above))
			}
		}
		return others
	}
	for _, name := range slices.Clone(covers.Hidden) {
		covers.Hidden = append(covers.Hidden, namesOf(name)...)
	}
	for _, name := range sorted(covers.Replaced) {
		for _, other := range namesOf(name) {
			covers.Replaced[other] = covers.Replaced[name]
		}
	}
	return nil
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
		if err == nil && len(c.pinned) > 0 {
			err = c.addPinned(&covers)
		}
		if err != nil && !errors.Is(err, ErrNoFolder) {
			return err
		}
		if err == nil && isEmpty(c.last.Swap(&covers)) && !isEmpty(&covers) {
			signal(c.watcher.wake) // for the background to begin polling, if it must
		}
		return c.coverLast(ctx)
	})
}

func isEmpty(covers *runtime.Covers) bool {
	return covers == nil || len(covers.Hidden)+len(covers.Replaced) == 0
}

func (c *CoverWatch) coverLast(ctx context.Context) error {
	c.coverMu.Lock()
	defer c.coverMu.Unlock()
	if last := c.last.Load(); !isEmpty(last) {
		return c.cover(ctx, *last)
	}
	return nil
}

// coverInBackground leaves its errors to the next command's Refresh, which meets them too.
func (c *CoverWatch) coverInBackground(changed chan<- struct{}) {
	defer close(changed)
	for w := c.watcher; w.await(w.blind.Load() && !isEmpty(c.last.Load())); {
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
