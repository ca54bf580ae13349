// Package store keeps Sublet's records: one machine's in SQLite, or a cluster's in PostgreSQL.
//
// A write that has returned survives the death of the process. With SQLite, a power cut
// may drop the last writes, apart from those of administration, and corrupts nothing.
// A change and its audit events are one transaction. Both databases run the same queries.
//
// Start with [Source.Open]. A lookup of one record that finds none returns [ErrNotFound].
package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sublet-sh/sublet/api"
)

var (
	// ErrNotFound means that no record matches.
	ErrNotFound = errors.New("no such record")
	// ErrRaced means that another node has just made what a call was about to make, or to use here.
	ErrRaced = &api.Error{
		Code:       api.Unavailable,
		Message:    "the call has raced with one on another node, and did nothing; try again",
		RetryAfter: 1,
	}
)

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	database
	// node names this server in the rows of the things that live on it.
	node string
	// searches bounds the queries that may read much of the trail, so that they leave connections for work.
	searches *semaphore.Weighted
	deferred deferredWrites
	retryQueue
}

func newStore(db database, node string) *Store {
	const maxSearches = 2
	return &Store{database: db, node: node, searches: semaphore.NewWeighted(maxSearches)}
}

// A database is all that differs between SQLite and PostgreSQL.
type database interface {
	querier
	// transact calls body in a transaction, and commits unless that fails.
	transact(t txOptions, body func(transaction) error) error
	// settled returns an id up to which the trail is complete, or "" if it is empty.
	settled(ctx context.Context) (string, error)
	// nextEvent returns a channel that is closed when there may be a new event.
	nextEvent() <-chan struct{}
	// dropOldVersions makes what has been overwritten unreadable, as far as it can.
	dropOldVersions()
	close() error
}

// A querier calls read with the rows of a query.
type querier interface {
	query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error
}

// A transaction takes no context, because a record must follow what has happened whether or not a caller still waits.
type transaction interface {
	querier
	// apply runs a statement, and returns how many rows it changed.
	apply(c change) (int64, error)
	// stamp returns the time of an event. Each is later than the last, and than all that settled has covered.
	stamp() time.Time
}

// A Source says where the records are: in PostgreSQL if it has a URL, and otherwise in a file.
type Source struct{ File, URL, Node string }

// Open opens or creates the database, and brings its schema up to date.
func (src Source) Open(ctx context.Context) (*Store, error) {
	if src.URL == "" {
		return Open(ctx, src.File)
	}
	return openPostgres(ctx, src)
}

// Node returns the name of this server.
func (s *Store) Node() string { return s.node }

// Close closes the database.
func (s *Store) Close() error {
	s.Flush()
	s.stopRetrying()
	return s.close()
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.Revision(ctx)
	return err
}
