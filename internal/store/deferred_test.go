package store

import (
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// countingDatabase counts the transactions that commit.
type countingDatabase struct {
	database
	commits atomic.Int32
}

func (d *countingDatabase) transact(options txOptions, body func(transaction) error) error {
	err := d.database.transact(options, body)
	if err == nil {
		d.commits.Add(1)
	}
	return err
}

// openHeld returns a store whose deferred writes wait until a test commits them.
func openHeld(t *testing.T, messages ...string) (s *Store, db *countingDatabase, committed *atomic.Int32) {
	t.Helper()
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "records"))
	testenv.Check(t, err)
	t.Cleanup(func() { s.Close() })
	db, committed = &countingDatabase{database: s.database}, &atomic.Int32{}
	s.database = db
	for _, message := range messages {
		prepare := func() Write { return recording(api.Event{Message: message}) }
		s.deferred.waiting = append(s.deferred.waiting, deferredWrite{prepare, func() { committed.Add(1) }})
	}
	return s, db, committed
}

func trail(t *testing.T, s *Store) (messages string) {
	t.Helper()
	events, err := s.Events(t.Context(), EventQuery{}, api.Page{Limit: 1000})
	testenv.Check(t, err)
	for _, event := range events.Data {
		messages = event.Message + messages
	}
	return messages
}

func TestDeferredWritesShareTheNextTransactionAndComeFirst(t *testing.T) {
	s, db, committed := openHeld(t, "a", "b")
	testenv.Check(t, s.Record(api.Event{Message: "c"}))
	testenv.Equal(t, "the trail", trail(t, s), "abc")
	testenv.Equal(t, "transactions", db.commits.Load(), 1)
	testenv.Equal(t, "writes that were told", committed.Load(), 2)
}

func TestRefusalTakesNoDeferredWriteWithIt(t *testing.T) {
	s, _, committed := openHeld(t, "a", "b")
	refusal := errors.New("refused")
	err := s.commitAfterDeferred(txOptions{}, inOrder(recording(api.Event{Message: "c"}), func(transaction) error { return refusal }))
	testenv.Equal(t, "the error", err, refusal)
	testenv.Equal(t, "the trail", trail(t, s), "ab")
	testenv.Equal(t, "writes that were told", committed.Load(), 2)
}

func TestEachDeferredWriteIsCommittedOnce(t *testing.T) {
	s, _, committed := openHeld(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 20 {
				s.Defer(func() Write { return recording(api.Event{Message: "d"}) }, func() { committed.Add(1) })
				testenv.Equal(t, "the error", s.Record(api.Event{}), nil)
			}
		})
	}
	writers.Wait()
	testenv.Equal(t, "writes that were told", committed.Load(), 160)
	testenv.Equal(t, "their events", len(trail(t, s)), 160)
}
