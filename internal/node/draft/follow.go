package draft

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

const (
	// settleDelay lets an editor or git finish what it has begun.
	settleDelay = 50 * time.Millisecond

	followedEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

// Follow has the folder's changes come in by themselves until [Draft.Unfollow]. It is safe to repeat,
// but not to call at the same time as that. Neither waits for other calls.
func (d *Draft) Follow() {
	if d.following.Load() == nil {
		w := newWatcher(followedEvents)
		d.following.Store(w)
		go d.followInBackground(w)
	}
}

// Unfollow undoes [Draft.Follow].
func (d *Draft) Unfollow() {
	if w := d.following.Swap(nil); w != nil {
		w.close()
	}
}

// Refresh returns when the draft has all that the folder had as it was called, if it follows.
func (d *Draft) Refresh(ctx context.Context) error {
	w := d.following.Load()
	if w == nil {
		return nil
	}
	err := w.refresh(func() error {
		_, err := d.Sync(ctx)
		return err
	})
	if errors.Is(err, ErrNoFolder) {
		return nil // the draft is all that is left of it
	}
	return err
}

func (d *Draft) followInBackground(w *watcher) {
	var lastFailure string
	for w.await(w.blind.Load() || w.stale.Load()) {
		time.Sleep(settleDelay)
		began := time.Now()
		err := d.Refresh(w.open)
		if err != nil && w.open.Err() == nil && err.Error() != lastFailure && api.CodeOf(err) == "" {
			slog.Warn("a draft cannot follow its folder", "draft", d.Name, "error", err)
			lastFailure = err.Error()
		}
		// A folder that never rests takes half a processor at most.
		time.Sleep(min(time.Since(began), pollInterval))
	}
}
