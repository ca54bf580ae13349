package store

import (
	"cmp"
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
func page[T any, R listed[T]](
	ctx context.Context, s *Store, p api.Page, keep func(T) bool, query string, args ...any,
) (api.List[T], error) {
	return pageBy[T, R](ctx, s, "id", p, keep, query, args...)
}

const afterEveryID = "zzzz"

// startOf returns the id below which a page starts.
func startOf(p api.Page) (string, error) {
	if p.Cursor != "" && !IsID(p.Cursor) {
		return "", api.Errorf(api.InvalidArgument,
			"cursor is not the next_cursor of an earlier page; leave it out to start again")
	}
	return cmp.Or(p.Cursor, afterEveryID), nil
}

func pageBy[T any, R listed[T]](
	ctx context.Context, s *Store, column string, p api.Page, keep func(T) bool, query string, args ...any,
) (api.List[T], error) {
	var list api.List[T]
	before, err := startOf(p)
	if err != nil {
		return list, err
	}
	query += fmt.Sprintf(" AND %s < $%d ORDER BY %[1]s DESC LIMIT $%[3]d", column, len(args)+1, len(args)+2)
	limit := max(p.Limit, 1)
	// PostgreSQL sends all that a query finds, so where keep turns many down they are read in growing batches.
	for size := limit + 1; ; size = min(4*size, 4096) {
		records, err := all[T, R](ctx, s, query, append(args, before, size)...)
		for _, record := range records {
			before = R(&record).key()
			switch {
			case keep != nil && !keep(record):
			case len(list.Data) < limit:
				list.Data = append(list.Data, record)
			default:
				list.NextCursor = new(R(&list.Data[limit-1]).key())
				return list, nil
			}
		}
		if err != nil || len(records) < size {
			return list, err
		}
	}
}

// Show converts a page of records to what callers see.
func Show[T, U any](records api.List[T], show func(T) U) api.List[U] {
	shown := api.List[U]{Data: make([]U, len(records.Data)), NextCursor: records.NextCursor}
	for i, record := range records.Data {
		shown.Data[i] = show(record)
	}
	return shown
}
