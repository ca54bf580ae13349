package store

import (
	"cmp"
	"context"

	"github.com/sublet-sh/sublet/api"
)

const eventPrefix = "evt_"

type event struct{ api.Event }

func (e *event) fields() []any { return []any{asJSON(&e.Event)} }
func (e *event) key() string   { return e.EventID }

func record(tx transaction, events ...api.Event) error {
	for _, e := range events {
		// Only here do events get their ids, so that whoever follows the trail by id misses none.
		e.Time = tx.stamp()
		e.EventID = idAt(eventPrefix, e.Time)
		if _, err := tx.apply(insertEvent(e)); err != nil {
			return err
		}
	}
	return nil
}

func insertEvent(e api.Event) change {
	return change{
		"INSERT INTO events (id, project_id, kind, token_id, subject_id, body) VALUES ($1, $2, $3, $4, $5, $6)",
		[]any{e.EventID, e.ProjectID, e.Kind, e.TokenID, cmp.Or(e.SandboxID, e.JobID, e.SessionID), asJSON(&e)},
	}
}

// Record adds an event that goes with no change of a record.
func (s *Store) Record(e api.Event) error {
	return s.commitAfterDeferred(txOptions{}, recording(e))
}

// NextEvent returns a channel that is closed when there may be a new event.
func (s *Store) NextEvent() <-chan struct{} { return s.nextEvent() }

// Settled returns an id up to which the trail is complete: every later event will sort after it.
func (s *Store) Settled(ctx context.Context) (string, error) { return s.settled(ctx) }
