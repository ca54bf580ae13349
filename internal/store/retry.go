package store

import (
	"slices"
	"sync"
	"time"
)

const retryInterval = time.Second

// A retryQueue has the writes that have failed and must still be made, as after a full disk or an outage.
type retryQueue struct {
	retrying sync.Mutex // held while they are tried

	mu     sync.Mutex
	queued []func() error
	closed bool
}

// Retry calls write and returns its error. If there is one, it goes on trying until the store is closed.
func (q *retryQueue) Retry(write func() error) error {
	err := write()
	if err != nil {
		q.retryLater(write)
	}
	return err
}

func (q *retryQueue) retryLater(writes ...func() error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued == nil && len(writes) > 0 {
		time.AfterFunc(retryInterval, q.RetryNow)
	}
	q.queued = append(q.queued, writes...)
}

// QueuedRetries returns how many writes wait to be tried again.
func (q *retryQueue) QueuedRetries() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.queued)
}

// RetryNow returns when each queued write has been tried once more.
func (q *retryQueue) RetryNow() {
	q.retrying.Lock()
	defer q.retrying.Unlock()
	q.mu.Lock()
	writes, closed := q.queued, q.closed
	q.queued = nil
	q.mu.Unlock()
	if !closed {
		q.retryLater(slices.DeleteFunc(writes, func(write func() error) bool { return write() == nil })...)
	}
}

// stopRetrying leaves the rest to a later server, which has the logs.
func (q *retryQueue) stopRetrying() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}
