// Package store keeps Sublet's records in SQLite.
//
// A write that has returned survives the death of the process. A power cut may
// drop the last writes, apart from those of administration, and corrupts nothing.
// A change and its audit events are one transaction.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"sync"
	"syscall"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound means that no record matches.
var ErrNotFound = errors.New("no such record")

// IsFull reports whether an error comes from a disk with no room left.
func IsFull(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_FULL || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// node names this server in the rows of the things that live on it.
const node = "local"

//go:embed migrations/*.sql
var migrations embed.FS

// A Store is an open database. It is safe for concurrent use.
type Store struct {
	db *sql.DB
	writer
	backlog
	statements sync.Map // of *sql.Stmt, by query
}

// Open opens or creates the database in a file, and brings its schema up to date.
func Open(ctx context.Context, file string) (*Store, error) {
	db, err := connect(file)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db}
	if err = migrate(ctx, db); err == nil {
		s.conn, err = db.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", file, err), db.Close())
	}
	return s, nil
}

func connect(file string) (*sql.DB, error) {
	settings := url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(NORMAL)", "foreign_keys(ON)", "secure_delete(ON)"},
		"_txlock": {"immediate"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: settings.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	return db, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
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

// Close closes the database.
func (s *Store) Close() error {
	s.CatchUp()
	return errors.Join(s.close(), s.db.Close())
}

// Snapshot writes the database, as it is at one moment, to a new file.
func (s *Store) Snapshot(ctx context.Context, file string) error {
	s.CatchUp()
	_, err := s.db.ExecContext(ctx, "VACUUM INTO $1", file)
	return err
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.db.PingContext(ctx) }

func (s *Store) prepare(query string) (*sql.Stmt, error) {
	if cached, ok := s.statements.Load(query); ok {
		statement, _ := cached.(*sql.Stmt)
		return statement, nil
	}
	statement, err := s.db.PrepareContext(context.Background(), query)
	if err == nil {
		s.statements.Store(query, statement)
	}
	return statement, err
}

// A row is a record that names its columns' places, in their order.
type row[T any] interface {
	*T
	fields() []any
}

// scan calls visit with each record that a query finds, until it returns false.
func scan[T any, R row[T]](ctx context.Context, s *Store, visit func(T) bool, query string, args ...any) error {
	statement, err := s.prepare(query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var record T
		if err := rows.Scan(R(&record).fields()...); err != nil {
			return err
		}
		if !visit(record) {
			break
		}
	}
	return rows.Err()
}

func all[T any, R row[T]](ctx context.Context, s *Store, query string, args ...any) (records []T, err error) {
	err = scan[T, R](ctx, s, func(record T) bool {
		records = append(records, record)
		return true
	}, query, args...)
	return records, err
}

func one[T any, R row[T]](ctx context.Context, s *Store, query string, args ...any) (record T, err error) {
	// Watching for a cancellation would cost more than the lookup.
	records, err := all[T, R](context.WithoutCancel(ctx), s, query, args...)
	if err != nil {
		return record, err
	}
	if len(records) == 0 {
		return record, ErrNotFound
	}
	return records[0], nil
}
