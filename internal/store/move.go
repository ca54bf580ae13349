package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sublet-sh/sublet/api"
)

// movedTables has each table after those that it refers to.
var movedTables = []string{
	"projects", "tokens", "grants", "vault", "secrets", "ssh_hosts", "recipes", "retention", "images", "snapshots",
	"workspaces", "sandboxes", "sandbox_labels", "processes", "jobs", "job_labels", "idempotency_keys", "events",
	"sealed", "backfilled_nodes", "oauth_connections", "contexts", "built_layers", "built_images",
}

// ErrNotEmpty refuses to move records into a database that has some.
var ErrNotEmpty = errors.New("the database has records already, and two servers' cannot be merged; name an empty one")

// Move copies the records in a source's file to its PostgreSQL, all or none, and counts them. They become those of the
// node with the given state folder. If that has been done before, it does nothing.
func (src Source) Move(ctx context.Context, folder string) (count int64, err error) {
	from, err := Open(ctx, src.File)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	to, err := openPostgres(ctx, src)
	if err != nil {
		return 0, err
	}
	defer to.Close()
	if node, err := to.NodeNamed(ctx, src.Node); err == nil && node.Folder == folder {
		return 0, nil
	}
	const hasRecords = "SELECT EXISTS (SELECT 1 FROM events) OR EXISTS (SELECT 1 FROM tokens)"
	if used, err := value[bool](ctx, to, hasRecords); err != nil || used {
		return 0, cmp.Or(err, ErrNotEmpty)
	}
	config, _ := src.config() // it has opened
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		for _, table := range movedTables {
			copied, err := copyTable(ctx, from, tx, table, src.Node)
			count += copied
			if err != nil {
				return fmt.Errorf("copying the table %s: %w", table, err)
			}
		}
		// It is not down, so that its next start adopts what runs.
		record := Node{Name: src.Node, Folder: folder, Health: Health{State: api.NodeUp}, StartedAt: Now()}
		node, _ := plain(record.fields())
		_, err := tx.Exec(ctx, nodes.insert, node...)
		return err
	})
	return count, err
}

func copyTable(ctx context.Context, from *Store, to pgx.Tx, table, node string) (count int64, err error) {
	// Both have had the same migrations, so the columns are in the same order.
	shape, err := to.Prepare(ctx, "", "SELECT * FROM "+table)
	if err != nil {
		return 0, err
	}
	names := make([]string, len(shape.Fields))
	places := make([]any, len(shape.Fields))
	for i, column := range shape.Fields {
		names[i] = column.Name
		places[i] = new(any)
		if column.DataTypeOID == pgtype.BoolOID {
			places[i] = new(bool) // which SQLite has as a number
		}
	}
	err = from.query(ctx, "SELECT * FROM "+table, nil, func(rows *sql.Rows) (err error) {
		count, err = to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
			if !rows.Next() {
				return nil, rows.Err()
			}
			if err := rows.Scan(places...); err != nil {
				return nil, err
			}
			values, err := plain(places)
			if i := slices.Index(names, "node"); err == nil && i >= 0 {
				values[i] = node
			}
			return values, err
		}))
		return err
	})
	return count, err
}
