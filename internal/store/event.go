package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
	s.CatchUp()
	return s.write([]api.Event{e})
}

// NextEvent returns a channel that is closed when there may be a new event.
func (s *Store) NextEvent() <-chan struct{} { return s.nextEvent() }

// Settled returns an id up to which the trail is complete: every later event will sort after it.
func (s *Store) Settled(ctx context.Context) (string, error) { return s.settled(ctx) }

// An EventQuery selects events: of one project, or of all if that is empty.
type EventQuery struct {
	Project string
	api.EventFilter
}

func (q EventQuery) sql() (query string, args []any) {
	query = "SELECT body FROM events WHERE TRUE"
	where := func(applies bool, condition string, arg any) {
		if applies {
			args = append(args, arg)
			query += fmt.Sprintf(" AND "+condition, len(args))
		}
	}
	// Where there is a subject, its index is the one to use.
	if q.SandboxID+q.JobID == "" {
		where(q.Project != "", "project_id = $%d", q.Project)
	} else {
		where(q.Project != "", "project_id || '' = $%d", q.Project)
	}
	where(q.SandboxID != "", "subject_id = $%d", q.SandboxID)
	where(q.JobID != "", "subject_id = $%d", q.JobID)
	where(q.TokenID != "", "token_id = $%d", q.TokenID)
	where(q.Kind != "", "kind || '.' LIKE $%d", q.Kind+".%")
	where(!q.Since.IsZero(), "id >= $%d", firstID(eventPrefix, q.Since))
	where(!q.Until.IsZero(), "id < $%d", firstID(eventPrefix, q.Until))
	return query, args
}

// Events lists events, newest first.
func (s *Store) Events(ctx context.Context, q EventQuery, p api.Page) (api.List[api.Event], error) {
	query, args := q.sql()
	list, err := page[event](ctx, s, p, nil, query, args...)
	return Show(list, func(e event) api.Event { return e.Event }), err
}

// EventsBetween returns up to limit events whose ids are above after and at most upTo, oldest first.
func (s *Store) EventsBetween(ctx context.Context, q EventQuery, after, upTo string, limit int) (events []api.Event, err error) {
	query, args := q.sql()
	query += fmt.Sprintf(" AND id > $%d AND id <= $%d ORDER BY id LIMIT %d", len(args)+1, len(args)+2, limit)
	err = scan(ctx, s, func(e event) bool {
		events = append(events, e.Event)
		return true
	}, query, append(args, after, upTo)...)
	return events, err
}

// EventID returns the id of the event that has skip newer ones after it, or "" if there are too few.
func (s *Store) EventID(ctx context.Context, q EventQuery, skip int) (string, error) {
	query, args := q.sql()
	e, err := one[event](ctx, s, query+fmt.Sprintf(" ORDER BY id DESC LIMIT 1 OFFSET $%d", len(args)+1), append(args, skip)...)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return e.EventID, err
}
