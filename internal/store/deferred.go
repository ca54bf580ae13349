package store

import (
	"log/slog"
	"sync"
	"time"
)

// deferDelay is how long a deferred write waits for another transaction to join.
// It also leaves the processors to the reply that caused the write.
const deferDelay = 2 * time.Millisecond

// deferredWrites are those that no reply needs to wait for, since a later server could make them from the logs.
type deferredWrites struct {
	// committing is held from taking the writes until their commit, so that no later event overtakes theirs.
	committing sync.Mutex

	mu      sync.Mutex
	waiting []deferredWrite
}

type deferredWrite struct {
	prepare   func() Write
	committed func()
}

// Defer commits a write in a moment, in one transaction with the others that wait and with the next admission.
// It calls committed afterwards, however many retries that takes. Neither function may write to the store.
func (s *Store) Defer(prepare func() Write, committed func()) {
	d := &s.deferred
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = append(d.waiting, deferredWrite{prepare, committed})
	if len(d.waiting) == 1 {
		time.AfterFunc(deferDelay, s.Flush)
	}
}

func (d *deferredWrites) take() []deferredWrite {
	d.mu.Lock()
	defer d.mu.Unlock()
	taken := d.waiting
	d.waiting = nil
	return taken
}

// Flush returns when each write that has been deferred so far is committed, or waits for a retry.
func (s *Store) Flush() {
	s.deferred.committing.Lock()
	defer s.deferred.committing.Unlock()
	if group := s.deferred.take(); group != nil {
		_ = s.commitGroup(txOptions{}, group, func(transaction) error { return nil }) // each is retried
	}
}

// commitAfterDeferred commits a write whose events must follow those of all that have been deferred so far.
func (s *Store) commitAfterDeferred(options txOptions, write Write) error {
	s.deferred.committing.Lock()
	group := s.deferred.take()
	if group == nil {
		s.deferred.committing.Unlock()
		return s.transact(options, write)
	}
	defer s.deferred.committing.Unlock()
	return s.commitGroup(options, group, write)
}

// commitGroup commits deferred writes and then last, in one transaction.
func (s *Store) commitGroup(options txOptions, group []deferredWrite, last Write) error {
	writes := make([]Write, len(group))
	for i, deferred := range group {
		writes[i] = deferred.prepare()
	}
	err := s.transact(options, inOrder(append(writes, last)...))
	for i, deferred := range group {
		if err == nil {
			deferred.committed()
		} else {
			s.commitAlone(writes[i], deferred.committed) // since the failure may be another write's
		}
	}
	return err
}

func (s *Store) commitAlone(write Write, committed func()) {
	err := s.Retry(func() error {
		err := s.Commit(write)
		if err == nil {
			committed()
		}
		return err
	})
	if err != nil {
		slog.Error("cannot record the end of a command yet", "error", err)
	}
}
