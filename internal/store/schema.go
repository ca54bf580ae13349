package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB) error {
	provider, err := newProvider(dialect, db)
	if err != nil {
		return err
	}
	current, newest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > newest {
		return fmt.Errorf("a newer Sublet wrote it (schema %d, where this one knows %d); upgrade", current, newest)
	}
	_, err = provider.Up(ctx)
	return err
}

func newProvider(dialect goose.Dialect, db *sql.DB) (*goose.Provider, error) {
	entries, _ := migrations.ReadDir("migrations") // they are part of the program
	var steps []*goose.Migration
	for i, entry := range entries {
		content, _ := migrations.ReadFile("migrations/" + entry.Name())
		statements := string(content)
		if dialect == goose.DialectPostgres {
			// Ids must sort by their bytes, whatever the database's locale.
			statements = strings.ReplaceAll(statements, " TEXT", ` TEXT COLLATE "C"`)
		}
		run := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, statements)
			return err
		}
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: run}, nil))
	}
	return goose.NewProvider(dialect, db, nil, goose.WithGoMigrations(steps...))
}
