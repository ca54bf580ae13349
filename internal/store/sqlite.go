package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// onlyNode is the name of a server that has its database to itself.
const onlyNode = "local"

// IsFull reports whether an error comes from a disk with no room left.
func IsFull(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_FULL ||
		errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// A file is a database in SQLite, where one connection writes.
type file struct {
	db          *sql.DB
	statements  sync.Map // of *sql.Stmt, by query
	checkpoints *checkpointer

	// mu queues writers here, where they are woken, and not in SQLite, where they would poll.
	mu       sync.Mutex
	writer   fileWriter
	recorded chan struct{} // closed at the next event; nil if nobody waits
}

// Open opens or creates the database in a file, and brings its schema up to date.
func Open(ctx context.Context, name string) (*Store, error) {
	db, err := connect(name)
	if err != nil {
		return nil, err
	}
	f := &file{db: db, checkpoints: newCheckpointer(db), writer: fileWriter{prepared: map[string]*sql.Stmt{}}}
	err = migrate(ctx, goose.DialectSQLite3, db)
	if err == nil {
		f.writer.conn, err = db.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", name, err), db.Close())
	}
	return newStore(f, onlyNode), nil
}

func connect(file string) (*sql.DB, error) {
	settings := url.Values{
		"_pragma": {
			"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(NORMAL)", "foreign_keys(ON)", "secure_delete(ON)",
		},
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

// ErrNotAFile refuses to copy a database that is in PostgreSQL.
var ErrNotAFile = errors.New("the database is not a file")

// CopyTo writes the database, as it is at one moment, to a new file.
func (s *Store) CopyTo(ctx context.Context, name string) error {
	f, is := s.database.(*file)
	if !is {
		return ErrNotAFile
	}
	s.Flush()
	_, err := f.db.ExecContext(ctx, "VACUUM INTO $1", name)
	return err
}

func (f *file) query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	cached, known := f.statements.Load(query)
	if !known {
		prepared, err := f.db.PrepareContext(context.Background(), query)
		if err != nil {
			return err
		}
		cached, _ = f.statements.LoadOrStore(query, prepared)
	}
	statement, _ := cached.(*sql.Stmt)
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

func (f *file) transact(t txOptions, body func(transaction) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := &f.writer
	if t.durable {
		if err := w.pragma("synchronous = FULL"); err != nil {
			return err
		}
		defer func() { _ = w.pragma("synchronous = NORMAL") }()
	}
	if _, err := w.apply(change{query: "BEGIN IMMEDIATE"}); err != nil {
		return err
	}
	w.stamped = false
	err := body(w)
	if err == nil {
		_, err = w.apply(change{query: "COMMIT"})
	}
	if err != nil {
		_, _ = w.apply(change{query: "ROLLBACK"}) // some failures have done so already
		return err
	}
	f.checkpoints.committed()
	if w.stamped && f.recorded != nil {
		close(f.recorded)
		f.recorded = nil
	}
	return nil
}

// settled can be the newest event, since events get their ids under the writer's lock.
func (f *file) settled(ctx context.Context) (string, error) {
	return value[string](ctx, f, "SELECT COALESCE(MAX(id), '') FROM events")
}

func (f *file) nextEvent() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorded == nil {
		f.recorded = make(chan struct{})
	}
	return f.recorded
}

// dropOldVersions empties the journal. If a reader is in the way, later writes cover it.
func (f *file) dropOldVersions() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkpoints.run("TRUNCATE")
}

func (f *file) close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkpoints.timer.Stop()
	f.checkpoints.running.Lock() // only the last connection to close removes the journal
	defer f.checkpoints.running.Unlock()
	for _, statement := range f.writer.prepared {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, f.writer.conn.Close(), f.db.Close())
}

// A fileWriter is the connection that writes, and so each transaction in its turn.
type fileWriter struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	stamped  bool
}

// pragma prepares anew each time, since that is when a pragma takes effect.
func (w *fileWriter) pragma(setting string) error {
	_, err := w.conn.ExecContext(context.Background(), "PRAGMA "+setting)
	return err
}

func (w *fileWriter) apply(c change) (int64, error) {
	statement := w.prepared[c.query]
	if statement == nil {
		var err error
		if statement, err = w.conn.PrepareContext(context.Background(), c.query); err != nil {
			return 0, err
		}
		w.prepared[c.query] = statement
	}
	result, err := statement.Exec(c.args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (w *fileWriter) query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	rows, err := w.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

func (w *fileWriter) stamp() time.Time {
	w.stamped = true
	return tick()
}
