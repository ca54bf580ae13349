package draft

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

const (
	// settleDelay lets an editor or git finish what it has begun.
	settleDelay = 50 * time.Millisecond
	// pollInterval is for a folder that cannot be watched, and for a sync that has failed.
	pollInterval = 500 * time.Millisecond

	watchedEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR
)

// A watcher knows whether a folder may have changed since the last sync. Its methods do nothing if it is nil.
//
// The kernel queues an event before the write returns. So an empty queue means that no command can miss an edit.
type watcher struct {
	// events is nil if the user has no inotify instance left.
	events *os.File
	// blind says that some folder is not watched, so that every look must be a sync.
	blind, stale atomic.Bool
	// wake asks for a sync in the background.
	wake chan struct{}
	stop context.CancelFunc

	// syncing is held during a sync, so that nobody takes the draft for fresh before that has ended.
	syncing sync.Mutex
}

// Follow has the folder's changes come in by themselves until [Draft.Unfollow]. It is safe to repeat,
// but not to call at the same time as that. Neither waits for other calls.
func (d *Draft) Follow() {
	if d.following.Load() != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &watcher{wake: make(chan struct{}, 1), stop: stop}
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		w.events = os.NewFile(uintptr(fd), "inotify")
		go w.awaitEvents()
	}
	w.blind.Store(w.events == nil)
	w.markStale()
	d.following.Store(w)
	go d.followInBackground(ctx, w)
}

// Unfollow undoes [Draft.Follow].
func (d *Draft) Unfollow() {
	w := d.following.Swap(nil)
	if w == nil {
		return
	}
	w.stop()
	if w.events != nil {
		go w.events.Close() // for which the kernel takes its time
	}
}

// Refresh returns when the draft has all that the folder had as it was called, if it follows.
func (d *Draft) Refresh(ctx context.Context) error {
	w := d.following.Load()
	if w == nil {
		return nil
	}
	w.syncing.Lock()
	defer w.syncing.Unlock()
	if !w.drain() && !w.stale.Load() && !w.blind.Load() {
		return nil
	}
	w.stale.Store(false)
	_, err := d.Sync(ctx)
	if err != nil {
		w.markStale()
	}
	if errors.Is(err, ErrNoFolder) {
		return nil // the draft is all that is left of it
	}
	return err
}

func (d *Draft) followInBackground(ctx context.Context, w *watcher) {
	var lastFailure string
	for {
		var poll <-chan time.Time
		if w.blind.Load() || w.stale.Load() {
			poll = time.After(pollInterval)
		}
		select {
		case <-w.wake:
			time.Sleep(settleDelay)
		case <-poll:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		err := d.Refresh(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure && api.CodeOf(err) == "" {
			slog.Warn("a draft cannot follow its folder", "draft", d.Name, "error", err)
			lastFailure = err.Error()
		}
		// A folder that never rests takes half a processor at most.
		time.Sleep(min(time.Since(began), pollInterval))
	}
}

// awaitEvents wakes the background whenever there are events, until the watcher is closed.
func (w *watcher) awaitEvents() {
	raw, err := w.events.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) bool { // which fails once the file is closed
		select {
		case w.wake <- struct{}{}:
		default:
		}
		return false
	})
}

// drain empties the queue, and reports whether it had anything.
func (w *watcher) drain() (changed bool) {
	w.withEvents(func(fd int) {
		var buffer [16 << 10]byte
		for {
			if n, _ := unix.Read(fd, buffer[:]); n <= 0 {
				return
			}
			changed = true
		}
	})
	return changed
}

func (w *watcher) withEvents(f func(fd int)) {
	if w == nil || w.events == nil {
		return
	}
	if raw, err := w.events.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) }) // it may have been closed
	}
}

func (w *watcher) markStale() {
	if w != nil {
		w.stale.Store(true)
	}
}

// add watches a folder, before it is read.
func (w *watcher) add(t tree, name string) {
	w.addPath(descriptorPath(t.top) + "/" + name)
}

func (w *watcher) addRepository(r *hostRepository) {
	for _, name := range r.inputs {
		w.addPath(name)
	}
	// It was read before it was watched.
	if w != nil && !r.isCurrent() {
		w.markStale()
	}
}

func (w *watcher) addPath(name string) {
	w.withEvents(func(fd int) {
		_, err := unix.InotifyAddWatch(fd, name, watchedEvents)
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
			w.blind.Store(true)
		}
	})
}
