package draft

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// pollInterval is for a folder that cannot be watched, and for a look that has failed.
const pollInterval = 500 * time.Millisecond

// A watcher knows whether a folder may have changed since the last look.
// The methods that add to it or mark it do nothing if it is nil.
//
// The kernel queues an event before the write returns. So an empty queue means that no command can miss an edit.
type watcher struct {
	// events is nil if the user has no inotify instance left.
	events *os.File
	mask   uint32
	// blind says that some folder is not watched, so that nothing can be skipped.
	blind, stale atomic.Bool
	wake         chan struct{}
	// open is cancelled when the watcher is closed.
	open context.Context
	stop context.CancelFunc

	// These are held during a look and a drain, so that nobody takes the folder for unchanged in the middle of one.
	looking, draining sync.Mutex
}

// newWatcher returns one that watches nothing yet, and is stale. With no events in the mask it is blind, and takes none
// of the user's few inotify instances. Close it afterwards.
func newWatcher(mask uint32) *watcher {
	w := &watcher{mask: mask | unix.IN_ONLYDIR, wake: make(chan struct{}, 1)}
	w.open, w.stop = context.WithCancel(context.Background())
	if mask != 0 {
		if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
			w.events = os.NewFile(uintptr(fd), "inotify")
			go w.awaitEvents()
		}
	}
	w.blind.Store(w.events == nil)
	w.markStale()
	return w
}

func (w *watcher) close() {
	w.stop()
	if w.events != nil {
		go w.events.Close() // for which the kernel takes its time
	}
}

// refresh calls look if the folder may have changed since the last look that succeeded.
func (w *watcher) refresh(look func() error) error {
	w.looking.Lock()
	defer w.looking.Unlock()
	w.drain()
	if !w.stale.Swap(false) && !w.blind.Load() {
		return nil
	}
	err := look()
	if err != nil {
		w.markStale()
	}
	return err
}

// await returns when there are events, or it is time to poll. It returns false once the watcher is closed.
func (w *watcher) await(polls bool) bool {
	var poll <-chan time.Time
	if polls {
		poll = time.After(pollInterval)
	}
	select {
	case <-w.wake:
	case <-poll:
	case <-w.open.Done():
	}
	return w.open.Err() == nil
}

// awaitEvents wakes the background whenever there are events, until the watcher is closed.
func (w *watcher) awaitEvents() {
	raw, err := w.events.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) bool { // which fails once the file is closed
		signal(w.wake)
		return false
	})
}

// signal does not wait. The channel has room for one.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// drain empties the queue, and marks the watcher as stale if that had anything.
func (w *watcher) drain() {
	w.draining.Lock()
	defer w.draining.Unlock()
	w.withEvents(func(fd int) {
		var buffer [16 << 10]byte
		for {
			if n, _ := unix.Read(fd, buffer[:]); n <= 0 {
				return
			}
			w.markStale()
		}
	})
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
		_, err := unix.InotifyAddWatch(fd, name, w.mask)
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
			w.blind.Store(true)
		}
	})
}
