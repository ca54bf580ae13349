package store

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/sublet-sh/sublet/api"
)

// txOptions sets a transaction's durability and locking. SQLite has one writer, and so needs only the first.
type txOptions struct {
	// durable returns only when the write would survive a power cut.
	durable bool
	// lock names a lock to hold. The transaction then sees what earlier holders wrote.
	lock string
	// exclusive waits for every other transaction that is not transient.
	exclusive bool
	// fenced refuses a node that has been declared down.
	fenced bool
	// transient is for what its node writes again after any failure, and records no event.
	transient bool
}

// A Write is a change of records with its events. Pass it to [Store.Commit] or [Store.Defer].
type Write func(transaction) error

// Commit makes a write in a transaction of its own.
func (s *Store) Commit(write Write) error { return s.transact(txOptions{}, write) }

// CommitDurably is [Store.Commit], and returns when the write and all before it would survive a power cut.
func (s *Store) CommitDurably(write Write) error { return s.transact(txOptions{durable: true}, write) }

func inOrder(writes ...Write) Write {
	return func(tx transaction) error {
		for _, write := range writes {
			if err := write(tx); err != nil {
				return err
			}
		}
		return nil
	}
}

func recording(events ...api.Event) Write {
	return func(tx transaction) error { return record(tx, events...) }
}

// A change is one statement that writes.
type change struct {
	query string
	args  []any
}

func deleteNamed(table, project, name string) change {
	return change{"DELETE FROM " + table + " WHERE project_id = $1 AND name = $2", []any{project, name}}
}

func applyAll(tx transaction, changes ...change) error {
	for _, c := range changes {
		if _, err := tx.apply(c); err != nil {
			return err
		}
	}
	return nil
}

// require applies a change, and fails with orElse if that finds no row.
func require(tx transaction, c change, orElse error) error {
	changed, err := tx.apply(c)
	if err == nil && changed == 0 {
		return orElse
	}
	return err
}

// commit runs body and records events, all or none.
func (s *Store) commit(t txOptions, events []api.Event, body func(transaction) error) error {
	return s.transact(t, inOrder(body, recording(events...)))
}

// write applies changes and records events, all or none.
func (s *Store) write(events []api.Event, changes ...change) error {
	return s.commit(txOptions{}, events, func(tx transaction) error { return applyAll(tx, changes...) })
}

// errEnded means that a record has its end already, which only another node can have given it.
var errEnded = api.Errorf(api.SandboxEnded,
	"it was declared lost while its node was cut off from the cluster; start a new one")

// update returns the write of a change whose condition leaves out ended records.
// If the change is an end, then one end is as good as another, and atEnd goes with it.
func update(c change, isEnd bool, events []api.Event, atEnd ...change) Write {
	return func(tx transaction) error {
		err := require(tx, c, errEnded)
		if err == nil && isEnd {
			err = applyAll(tx, atEnd...)
		}
		switch {
		case err == nil:
			return record(tx, events...)
		case isEnd && errors.Is(err, errEnded):
			return nil
		}
		return err
	}
}

// writeDurably is like write, and returns when the changes would survive a power cut.
func (s *Store) writeDurably(event api.Event, changes ...change) error {
	return s.commit(txOptions{durable: true}, []api.Event{event}, func(tx transaction) error {
		return applyAll(tx, changes...)
	})
}

// administer is like writeDurably, for what servers hold in memory. It makes a new revision.
func (s *Store) administer(event api.Event, changes ...change) error {
	return s.administerIf(func(transaction) error { return nil }, event, changes...)
}

// administerIf calls check first, while no other administration can go on.
func (s *Store) administerIf(check func(transaction) error, event api.Event, changes ...change) error {
	return s.commit(txOptions{durable: true, lock: "administration"}, []api.Event{event}, func(tx transaction) error {
		if err := check(tx); err != nil {
			return err
		}
		return applyAll(tx, append(changes, newRevision())...)
	})
}

// newRevision is random, since a count could reach the same number twice in a database that has been set back.
func newRevision() change { return change{"UPDATE revision SET number = $1", []any{rand.Int64()}} }

const selectRevision = "SELECT number FROM revision"

// Revision returns a number that is new after each change of administration.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	return value[int64](ctx, s, selectRevision)
}
