package op

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/provision"
)

// cancelTimeout bounds the message that cancels a call on another node.
const cancelTimeout = 5 * time.Second

// cancellable has the calls in progress that another request can cancel, by name. The zero value is ready for use.
type cancellable struct {
	mu    sync.Mutex
	calls map[string][]*context.CancelCauseFunc
}

// Cancellable returns the context for a call that [Services.Cancel] can end, with [provision.ErrCancelled].
// Only its own caller may be able to give the name. Call release when the call has ended.
func (s *Services) Cancellable(ctx context.Context, name string) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	c := &s.cancellable
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls == nil {
		c.calls = map[string][]*context.CancelCauseFunc{}
	}
	c.calls[name] = append(c.calls[name], &cancel)
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		isThis := func(other *context.CancelCauseFunc) bool { return other == &cancel }
		c.calls[name] = slices.DeleteFunc(c.calls[name], isThis)
		if len(c.calls[name]) == 0 {
			delete(c.calls, name)
		}
	}
}

// Cancel ends the named call, on whichever node has it. It may have ended already.
func (s *Services) Cancel(ctx context.Context, name string) {
	if s.CancelHere(name) {
		return
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer done()
	_, _ = cluster.AskAll[bool](ctx, s.Cluster, cluster.Cancel, name) // a cancellation has no answer
}

// CancelHere ends the named call, and reports whether this node knows the name.
// If several calls have it, none ends, since the wrong one must not.
func (s *Services) CancelHere(name string) bool {
	c := &s.cancellable
	c.mu.Lock()
	defer c.mu.Unlock()
	calls := c.calls[name]
	if len(calls) == 1 {
		(*calls[0])(provision.ErrCancelled)
	}
	return len(calls) > 0
}

// passingOnCancel returns the context in which to forward the named call. It ends after ctx, once the peer
// has been told of a cancellation, which it could not tell from a dropped connection.
func passingOnCancel(ctx context.Context, peer *cluster.Peer, name string) (_ context.Context, release func()) {
	forwarding, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		defer hangUp()
		if provision.Cancelled(ctx) {
			telling, done := context.WithTimeout(forwarding, cancelTimeout)
			defer done()
			_, _ = cluster.Ask[bool](telling, peer, cluster.Cancel, name) // an older node lets the command run on
		}
	})
	return forwarding, func() {
		stop()
		hangUp()
	}
}
