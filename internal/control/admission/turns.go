package admission

import (
	"context"
	"sync"
)

// Turns lets the calls that name the same thing of a project go one at a time. The zero Turns is ready for use.
type Turns struct {
	mu   sync.Mutex
	busy map[[2]string]chan struct{} // closed when the call is through
}

// Lock waits for the caller's turn.
func (t *Turns) Lock(ctx context.Context, project, name string) (unlock func(), err error) {
	key := [2]string{project, name}
	for {
		t.mu.Lock()
		through, busy := t.busy[key]
		if !busy {
			through = make(chan struct{})
			if t.busy == nil {
				t.busy = map[[2]string]chan struct{}{}
			}
			t.busy[key] = through
		}
		t.mu.Unlock()
		if !busy {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.busy, key)
				close(through)
			}, nil
		}
		select {
		case <-through:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
