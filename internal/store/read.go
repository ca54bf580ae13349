package store

import (
	"context"
	"database/sql"
)

// A row is a record that names its columns' places, in their order.
type row[T any] interface {
	*T
	fields() []any
}

// scan calls visit with each record that a query finds, until it returns false.
func scan[T any, R row[T]](ctx context.Context, q querier, visit func(T) bool, query string, args ...any) error {
	return q.query(ctx, query, args, func(rows *sql.Rows) error {
		for rows.Next() {
			var record T
			if err := rows.Scan(R(&record).fields()...); err != nil || !visit(record) {
				return err
			}
		}
		return nil
	})
}

func all[T any, R row[T]](ctx context.Context, q querier, query string, args ...any) (records []T, err error) {
	err = scan[T, R](ctx, q, func(record T) bool {
		records = append(records, record)
		return true
	}, query, args...)
	return records, err
}

func one[T any, R row[T]](ctx context.Context, q querier, query string, args ...any) (record T, err error) {
	// Watching for a cancellation would cost more than the lookup.
	records, err := all[T, R](context.WithoutCancel(ctx), q, query, args...)
	if err != nil {
		return record, err
	}
	if len(records) == 0 {
		return record, ErrNotFound
	}
	return records[0], nil
}

// A scalar is the one column of a row.
type scalar[T any] struct{ value T }

func (s *scalar[T]) fields() []any { return []any{&s.value} }

func value[T any](ctx context.Context, q querier, query string, args ...any) (T, error) {
	found, err := one[scalar[T]](ctx, q, query, args...)
	return found.value, err
}
