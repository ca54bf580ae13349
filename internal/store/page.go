package store

import (
	"context"
	"fmt"

	"github.com/sublet-sh/sublet/api"
)

// A listed record has an id that sorts by age.
type listed[T any] interface {
	row[T]
	key() string
}

// page returns one page of the records that a query finds and keep accepts,
// newest first. The query ends in its WHERE clause.
func page[T any, R listed[T]](ctx context.Context, s *Store, p api.Page, keep func(T) bool, query string, args ...any) (api.List[T], error) {
	return pageBy[T, R](ctx, s, "id", p, keep, query, args...)
}

func pageBy[T any, R listed[T]](ctx context.Context, s *Store, column string, p api.Page, keep func(T) bool, query string, args ...any) (api.List[T], error) {
	var list api.List[T]
	before := p.Cursor
	if before == "" {
		before = "zzzz"
	} else if !IsID(before) {
		return list, api.Errorf(api.InvalidArgument, "cursor is not the next_cursor of an earlier page; leave it out to start again")
	}
	query += fmt.Sprintf(" AND %s < $%d ORDER BY %[1]s DESC", column, len(args)+1)
	err := scan[T, R](ctx, s, func(record T) bool {
		switch {
		case keep != nil && !keep(record):
		case len(list.Data) < max(p.Limit, 1):
			list.Data = append(list.Data, record)
		default:
			list.NextCursor = new(R(&list.Data[len(list.Data)-1]).key())
		}
		return list.NextCursor == nil
	}, query, append(args, before)...)
	return list, err
}

// Show converts a page of records to what callers see.
func Show[T, U any](records api.List[T], show func(T) U) api.List[U] {
	shown := api.List[U]{Data: make([]U, len(records.Data)), NextCursor: records.NextCursor}
	for i, record := range records.Data {
		shown.Data[i] = show(record)
	}
	return shown
}
