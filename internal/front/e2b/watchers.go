package e2b

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
)

const (
	// maxUnread bounds the changes that a watcher keeps, and watcherTimeout how long it waits to be asked for them.
	maxUnread      = 4096
	watcherTimeout = time.Hour
)

// watchers are the watches of clients that poll, as Python's synchronous SDK does. The zero value is ready for use.
type watchers struct {
	mu   sync.Mutex
	byID map[string]*watcher
}

// A watcher is guarded by its watchers' lock.
type watcher struct {
	sandbox string
	stop    context.CancelFunc
	polls   chan guestclient.Poll
	ended   chan struct{}
	expiry  *time.Timer
	unread  []*change
	err     error // why it has ended
}

type watcherID struct {
	ID string `json:"watcherId"`
}

func (all *watchers) create(ctx context.Context, r *watchRequest) (watcherID, error) {
	v := *visitOf(ctx)
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	w := &watcher{sandbox: v.SandboxID, stop: stop, polls: make(chan guestclient.Poll), ended: make(chan struct{})}
	v.Polls = w.polls
	id, started := rand.Text(), make(chan error, 2)
	go func() {
		defer close(w.ended)
		err := v.watchDir(life, r, func(reply *watchReply) error {
			if reply.Start != nil {
				started <- nil
			}
			return all.keep(w, reply.Filesystem)
		})
		started <- err
		all.mu.Lock()
		defer all.mu.Unlock()
		w.err = err
		if w.expiry != nil {
			w.expiry.Reset(time.Minute) // enough to learn why
		}
	}()
	if err := <-started; err != nil {
		stop()
		return watcherID{}, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]*watcher{}
	}
	all.byID[id], w.expiry = w, time.AfterFunc(watcherTimeout, func() { _, _ = all.remove(life, &watcherID{id}) })
	return watcherID{id}, nil
}

func (all *watchers) keep(w *watcher, c *change) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(w.unread) == maxUnread {
		return api.Errorf(api.QuotaExceeded, "the watcher has had more than %d changes unread, and has ended; ask for them more often", maxUnread)
	}
	if c != nil {
		w.unread = append(w.unread, c)
	}
	return nil
}

// find returns one of the sandbox's watchers. The caller holds mu.
func (all *watchers) find(v *visit, id string) (*watcher, error) {
	if w := all.byID[id]; w != nil && w.sandbox == v.SandboxID {
		return w, nil
	}
	return nil, api.Errorf(api.NotFound, "the watcher was not found: it was removed, or the server has restarted")
}

type changes struct {
	Events []*change `json:"events"`
}

// catchUp returns when the watcher has all the changes from before the call, or has ended.
func (w *watcher) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, guestclient.CallTimeout, guestclient.ErrStalled)
	defer cancel()
	poll := make(guestclient.Poll)
	for polls := w.polls; ; {
		select {
		case polls <- poll:
			polls = nil
		case <-poll:
			return nil
		case <-w.ended:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (all *watchers) drain(ctx context.Context, r *watcherID) (read changes, err error) {
	all.mu.Lock()
	w, err := all.find(visitOf(ctx), r.ID)
	all.mu.Unlock()
	if err == nil {
		err = w.catchUp(ctx)
	}
	if err != nil {
		return read, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	read.Events, w.unread = append([]*change{}, w.unread...), nil
	if w.err == nil {
		w.expiry.Reset(watcherTimeout)
	} else if len(read.Events) == 0 {
		err = w.err
	}
	return read, err
}

func (all *watchers) remove(ctx context.Context, r *watcherID) (nothing, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w, err := all.find(visitOf(ctx), r.ID)
	if err == nil {
		w.stop()
		w.expiry.Stop()
		delete(all.byID, r.ID)
	}
	return nothing{}, err
}
