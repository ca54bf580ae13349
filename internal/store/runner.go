package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A runner runs statements on a connection to PostgreSQL or a pool of them, each within its queryTimeout.
type runner struct {
	on interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (r runner) apply(c change) (int64, error) { //nolint:unparam // read by way of a transaction
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	args, err := plain(c.args)
	if err != nil {
		return 0, err
	}
	result, err := r.on.ExecContext(ctx, c.query, args...)
	if err != nil {
		return 0, explain(err)
	}
	return result.RowsAffected()
}

func (r runner) query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	args, err := plain(args)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, err := r.on.QueryContext(bounded, query, args...)
	if err != nil {
		return cmp.Or(ctx.Err(), explain(err))
	}
	defer rows.Close()
	if err := read(rows); err != nil || rows.Err() == nil {
		return err
	}
	return cmp.Or(ctx.Err(), explain(rows.Err()))
}

// plain returns arguments as the driver's own types, with text as PostgreSQL can hold it.
func plain(args []any) (_ []any, err error) {
	args = slices.Clone(args)
	for i := range args {
		if args[i], err = driver.DefaultParameterConverter.ConvertValue(args[i]); err != nil {
			return nil, err
		}
		if text, is := args[i].(string); is {
			args[i] = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
		}
	}
	return args, nil
}

// explain marks the driver's errors that a caller can wait out.
func explain(err error) error {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case answered && answer.Code == "23505": // a unique violation
		return ErrRaced
	// The classes for connections, transactions' states and rollbacks, logins, resources, and an operator's doing.
	case !answered || slices.Contains([]string{"08", "25", "40", "28", "3D", "53", "55", "57"}, answer.Code[:2]):
		return fmt.Errorf("%w (%w)", ErrUnreachable, err)
	}
	return err
}
