package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/store"
)

// The messages that nodes send each other. Neighbouring releases must agree on them, for a rolling upgrade.
const (
	Call       = "call"       // runs an operation
	Cancel     = "cancel"     // ends a call whose caller has cancelled it
	Refresh    = "refresh"    // follows a change of administration
	Wake       = "wake"       // says that a slot is free
	End        = "end"        // ends what a project or a token has started
	Transcript = "transcript" // reads a command's output for the audit trail
)

// hintTimeout bounds a message that only saves a node the wait for its next beat.
const hintTimeout = 2 * time.Second

// AskAll sends a message to every other node that is not down, and returns the answers of those that gave one.
func AskAll[Result any](ctx context.Context, m *Member, name string, message any) ([]Result, error) {
	peers, err := m.peers(ctx)
	var results []Result
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, p := range peers {
		asking.Go(func() {
			result, failure := Ask[Result](ctx, p, name, message)
			mu.Lock()
			defer mu.Unlock()
			if refusal, refused := errors.AsType[*Refusal](failure); refused {
				failure = refusal.Cause // which is not on record, since a message is no call
			}
			err = errors.Join(err, failure)
			if failure == nil {
				results = append(results, result)
			}
		})
	}
	asking.Wait()
	return results, err
}

// Announce returns when the other nodes have taken in a change of administration.
// One that does not answer learns at its next beat.
func (m *Member) Announce(ctx context.Context) {
	m.refreshing.Lock()
	m.revision = -1 // memory has the change, even if the database is set back to before it
	m.refreshing.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hintTimeout)
	defer cancel()
	_, _ = AskAll[struct{}](ctx, m, Refresh, struct{}{})
}

// Wake tells a node, in the background, that a slot may be free for it.
func (m *Member) Wake(node string, line store.Line) {
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), hintTimeout)
		defer cancel()
		if record, err := m.Store.NodeNamed(ctx, node); err == nil {
			_, _ = Ask[struct{}](ctx, &Peer{record, m}, Wake, line)
		}
	}()
}
