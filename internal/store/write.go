package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// A writer is the one connection that writes. Its methods take no context,
// because a record must follow what has happened whether or not a caller still waits.
type writer struct {
	// mu queues writers here, where they are woken, and not in SQLite, where they would poll.
	mu       sync.Mutex
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	recorded chan struct{} // closed at the next event; nil if nobody waits
}

// A change is one statement that writes.
type change struct {
	query string
	args  []any
}

func deleteNamed(table, project, name string) change {
	return change{"DELETE FROM " + table + " WHERE project_id = $1 AND name = $2", []any{project, name}}
}

// write applies changes and records events, all or none.
func (w *writer) write(events []api.Event, changes ...change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.transact(events, func() error { return w.applyAll(changes) })
}

// administer is like write, and returns when that would survive a power cut.
func (w *writer) administer(event api.Event, changes ...change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A pragma takes effect as it is prepared, so it cannot be kept.
	if _, err := w.conn.ExecContext(context.Background(), "PRAGMA synchronous = FULL"); err != nil {
		return err
	}
	defer func() { _, _ = w.conn.ExecContext(context.Background(), "PRAGMA synchronous = NORMAL") }()
	return w.transact([]api.Event{event}, func() error { return w.applyAll(changes) })
}

// transact runs body and records events in one transaction. The caller holds mu.
func (w *writer) transact(events []api.Event, body func() error) error {
	if _, err := w.apply(change{query: "BEGIN IMMEDIATE"}); err != nil {
		return err
	}
	err := body()
	for _, event := range events {
		if err == nil {
			// Only here do events get their ids, so that those sort in the order of the commits.
			event.EventID, event.Time = newStampedID(eventPrefix)
			_, err = w.apply(insertEvent(event))
		}
	}
	if err == nil {
		_, err = w.apply(change{query: "COMMIT"})
	}
	if err != nil {
		_, _ = w.apply(change{query: "ROLLBACK"}) // some failures have done so already
		return err
	}
	if len(events) > 0 && w.recorded != nil {
		close(w.recorded)
		w.recorded = nil
	}
	return nil
}

func (w *writer) applyAll(changes []change) error {
	for _, c := range changes {
		if _, err := w.apply(c); err != nil {
			return err
		}
	}
	return nil
}

// apply runs a statement, and returns how many rows it changed.
func (w *writer) apply(c change) (int64, error) {
	statement := w.prepared[c.query]
	if statement == nil {
		var err error
		if statement, err = w.conn.PrepareContext(context.Background(), c.query); err != nil {
			return 0, err
		}
		if w.prepared == nil {
			w.prepared = map[string]*sql.Stmt{}
		}
		w.prepared[c.query] = statement
	}
	result, err := statement.Exec(c.args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (w *writer) close() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, statement := range w.prepared {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, w.conn.Close())
}
