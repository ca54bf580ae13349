package client

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/sublet-sh/sublet/api"
)

// A Watcher tells of the changes in a folder.
type Watcher struct {
	ctx    context.Context
	events eventStream
}

// WatchFolder returns once the watch is in place, so that it misses no later
// change. The watch lasts until it is closed or the context ends.
func (c *Client) WatchFolder(ctx context.Context, r api.WatchRequest) (*Watcher, error) {
	// The reply starts with the event that says so.
	events, err := c.openEvents(ctx, &retryBudget{left: c.Retry}, "GET "+filesPath+"/watch", r)
	if err != nil {
		return nil, err
	}
	return &Watcher{ctx, events}, nil
}

// Next waits for a change. A watch that breaks off, as when its sandbox ends, is not
// taken up again, since it would have missed some: the error is then [ErrUnreachable].
func (w *Watcher) Next() (change api.Change, err error) {
	for {
		name, data, err := w.events.next()
		if err != nil {
			return change, cmp.Or(w.ctx.Err(), err)
		}
		if name == api.EventChange {
			err = json.Unmarshal(data, &change)
			return change, err
		}
	}
}

// Close ends the watch, and with it any call of Next.
func (w *Watcher) Close() error { return w.events.Close() }
