package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// An EventQuery selects events: of one project, or of all if that is empty.
type EventQuery struct {
	Project string
	api.EventFilter
}

// An eventIndex is the column by whose index a query finds its events.
type eventIndex string

const (
	bySubject eventIndex = "subject_id"
	byToken   eventIndex = "token_id"
	byKind    eventIndex = "kind"
	byProject eventIndex = "project_id"
)

// index returns the narrowest one that a query can use.
func (q EventQuery) index() eventIndex {
	switch {
	case q.SandboxID != "" || q.JobID != "":
		return bySubject
	case q.TokenID != "":
		return byToken
	case q.Kind != "":
		return byKind
	}
	return byProject
}

// A span is a part of the trail: up to limit events with ids above after and below before, from one end.
type span struct {
	after, before string
	newestFirst   bool
	limit         int
}

// sql returns the query for one column. If its index is byKind, its Kind must be no family.
func (q EventQuery) sql(column string, within span) (query string, args []any) {
	query = "SELECT " + column + " FROM events WHERE id > $1 AND id < $2"
	args = []any{within.after, within.before}
	where := func(condition string, arg any) {
		args = append(args, arg)
		query += fmt.Sprintf(" AND "+condition, len(args))
	}
	equal := func(column eventIndex, value string) {
		if value != "" && column == q.index() {
			where(string(column)+" = $%d", value)
		} else if value != "" {
			where(string(column)+" || '' = $%d", value) // which keeps the planner from this column's index
		}
	}
	equal(byProject, q.Project)
	equal(bySubject, q.SandboxID)
	equal(bySubject, q.JobID)
	equal(byToken, q.TokenID)
	if q.index() == byKind {
		equal(byKind, string(q.Kind))
	} else if q.Kind != "" {
		where("kind || '.' LIKE $%d", q.Kind+".%")
	}
	if !q.Since.IsZero() {
		where("id >= $%d", firstID(eventPrefix, q.Since))
	}
	if !q.Until.IsZero() {
		where("id < $%d", firstID(eventPrefix, q.Until))
	}
	query += " ORDER BY id"
	if within.newestFirst {
		query += " DESC"
	}
	args = append(args, within.limit)
	return query + fmt.Sprintf(" LIMIT $%d", len(args)), args
}

// split returns a query for each kind of a family that the trail has,
// since the index orders only one kind's events by id.
func (s *Store) split(ctx context.Context, q EventQuery) (parts []EventQuery, err error) {
	parts = append(parts, q)
	if q.index() != byKind || strings.Contains(string(q.Kind), ".") {
		return parts, nil
	}
	// "/" is the byte after ".".
	const next = "SELECT kind FROM events WHERE kind > $1 AND kind < $2 ORDER BY kind LIMIT 1"
	part := q
	for part.Kind += "."; ; parts = append(parts, part) {
		part.Kind, err = value[api.Kind](ctx, s, next, part.Kind, q.Kind+"/")
		if errors.Is(err, ErrNotFound) {
			return parts, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// searchEvents returns one column of the events that a query finds in a span.
func searchEvents[T any, R listed[T]](
	ctx context.Context, s *Store, q EventQuery, column string, within span,
) (found []T, err error) {
	if q.index() != bySubject {
		if err := s.searches.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer s.searches.Release(1)
	}
	parts, err := s.split(ctx, q)
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		query, args := part.sql(column, within)
		more, err := all[T, R](ctx, s, query, args...)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	slices.SortFunc(found, func(a, b T) int { return strings.Compare(R(&a).key(), R(&b).key()) })
	if within.newestFirst {
		slices.Reverse(found)
	}
	return found[:min(len(found), within.limit)], nil
}

// Events lists events, newest first.
func (s *Store) Events(ctx context.Context, q EventQuery, p api.Page) (list api.List[api.Event], err error) {
	before, err := startOf(p)
	if err != nil {
		return list, err
	}
	limit := max(p.Limit, 1)
	found, err := searchEvents[event](ctx, s, q, "body", span{before: before, newestFirst: true, limit: limit + 1})
	if len(found) > limit {
		found = found[:limit]
		list.NextCursor = &found[limit-1].EventID
	}
	list.Data = unwrap(found)
	return list, err
}

// EventsBetween returns up to limit events whose ids are above after and at most upTo, oldest first.
func (s *Store) EventsBetween(ctx context.Context, q EventQuery, after, upTo string, limit int) ([]api.Event, error) {
	// All ids have one length, so none lies between upTo and this.
	found, err := searchEvents[event](ctx, s, q, "body", span{after: after, before: upTo + "0", limit: limit})
	return unwrap(found), err
}

type eventID struct{ scalar[string] }

func (e *eventID) key() string { return e.value }

// EventID returns the id of the event that has skip newer ones after it, or "" if there are too few.
func (s *Store) EventID(ctx context.Context, q EventQuery, skip int) (string, error) {
	found, err := searchEvents[eventID](ctx, s, q, "id", span{before: afterEveryID, newestFirst: true, limit: skip + 1})
	if len(found) <= skip {
		return "", err
	}
	return found[skip].value, nil
}

func unwrap(found []event) []api.Event {
	events := make([]api.Event, len(found))
	for i := range found {
		events[i] = found[i].Event
	}
	return events
}
