package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/sublet-sh/sublet/api"
)

const (
	// A node that has frozen loses its locks after idleLimit, and its places in the queues for others after lockLimit.
	idleLimit, lockLimit = 3 * time.Second, 4 * time.Second
	// queryTimeout bounds each query.
	queryTimeout   = 5 * time.Second
	maxConnections = 16
	// followInterval is how often the trail is read for someone who follows it.
	followInterval = 250 * time.Millisecond

	// Every transaction that is not transient holds one advisory lock shared. Whoever
	// holds it exclusively knows that no such transaction is in progress, and that later ones read a later clock.
	shareLock = "SELECT pg_advisory_xact_lock_shared(hashtext('sublet'), 0)"
	ownLock   = "SELECT pg_advisory_xact_lock(hashtext('sublet'), 0)"
	startLock = "SELECT pg_advisory_lock(hashtext('sublet'), 1)"
	turnLock  = "SELECT pg_advisory_xact_lock(hashtext('sublet turn'), hashtext($1))"
)

var (
	// ErrUnreachable refuses a call while the database does not answer.
	ErrUnreachable = &api.Error{
		Code:       api.Unavailable,
		Message:    "the server cannot reach its database, so it takes no new work; what runs goes on. Try again",
		RetryAfter: 2,
	}
	// ErrDeclaredDown refuses a node that the others have given up on, until it has joined again.
	ErrDeclaredDown = &api.Error{
		Code:       api.Unavailable,
		Message:    "this node was cut off from its cluster, and is about to join again; try again",
		RetryAfter: 2,
	}

	// errInDoubt has no RetryAfter, which would say that nothing has happened.
	errInDoubt = api.Doubtf("the server lost its database just as it recorded this. " +
		"It has started nothing, but a change of settings may hold; try again")
)

// postgres is a database that nodes share.
type postgres struct {
	node string
	db   *sql.DB
	// pulse is for heartbeats alone, which must not wait behind calls.
	pulse *sql.DB
	// away is set while heartbeats fail, so that calls are refused at once.
	away atomic.Bool
}

func (src Source) config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(src.URL)
	if err != nil { // whose words could repeat the password
		return nil, errors.New("the database's URL must look like postgres://user:password@host/database, " +
			"with any special character percent-encoded")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, queryTimeout)
	// During a failover the address can lead to a standby, and a connection to that would stay in the pool for good.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "sublet "+src.Node)
	return config, nil
}

func (src Source) dial(connections int) (*sql.DB, error) {
	config, err := src.config()
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config, stdlib.OptionResetSession(dropIfReadOnly))
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// dropIfReadOnly gives up a connection whose server has stopped taking writes, as a primary may before a failover.
func dropIfReadOnly(_ context.Context, conn *pgx.Conn) error {
	if conn.PgConn().ParameterStatus("default_transaction_read_only") == "on" ||
		conn.PgConn().ParameterStatus("in_hot_standby") == "on" {
		return driver.ErrBadConn
	}
	return nil
}

// LockStart keeps other nodes from starting until it is closed, so that only one makes the schema and the vault.
func (src Source) LockStart(ctx context.Context) (io.Closer, error) {
	db, err := src.dial(1)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, "SET idle_session_timeout = '5min'; "+startLock); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the database: %w", err), db.Close())
	}
	return db, nil
}

func openPostgres(ctx context.Context, src Source) (_ *Store, err error) {
	p := &postgres{node: src.Node}
	if p.db, err = src.dial(maxConnections); err != nil {
		return nil, err
	}
	p.pulse, _ = src.dial(1) // the URL is good
	if err := migrate(ctx, goose.DialectPostgres, p.db); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database: %w", err), p.close())
	}
	return newStore(p, src.Node), nil
}

func (p *postgres) close() error { return errors.Join(p.db.Close(), p.pulse.Close()) }

// dropOldVersions is PostgreSQL's own business, in its vacuum and its backups.
func (*postgres) dropOldVersions() {}

func (p *postgres) query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	if p.away.Load() {
		return ErrUnreachable
	}
	return runner{p.db}.query(ctx, query, args, read)
}

func (p *postgres) transact(t txOptions, body func(transaction) error) error {
	if p.away.Load() {
		return ErrUnreachable
	}
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return explain(err)
	}
	defer conn.Close()
	tx := &sharedTransaction{runner: runner{conn}}
	err = tx.begin(t, p.node)
	if err == nil {
		err = body(tx)
	}
	if err != nil {
		_, _ = tx.apply(change{query: "ROLLBACK"}) // the driver drops a connection that is left within a transaction
		return err
	}
	_, err = tx.apply(change{query: "COMMIT"})
	if errors.Is(err, ErrUnreachable) {
		return errors.Join(errInDoubt, err)
	}
	return err
}

func (p *postgres) settled(context.Context) (id string, err error) {
	err = p.transact(txOptions{exclusive: true}, func(tx transaction) error {
		id = firstID(eventPrefix, tx.stamp())
		return nil
	})
	return id, err
}

func (*postgres) nextEvent() <-chan struct{} {
	due := make(chan struct{})
	time.AfterFunc(followInterval, func() { close(due) })
	return due
}

type sharedTransaction struct {
	runner
	now time.Time // by the database's clock, which is the only one that all nodes have
}

func (tx *sharedTransaction) begin(t txOptions, node string) error {
	opening := fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; "+
		"SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL lock_timeout = %d; ",
		idleLimit.Milliseconds(), lockLimit.Milliseconds())
	switch {
	case t.transient:
		opening += "SET LOCAL synchronous_commit = off"
	case t.exclusive:
		opening += ownLock
	default:
		opening += shareLock
	}
	err := applyAll(tx, change{query: opening})
	if err == nil && t.lock != "" {
		err = applyAll(tx, change{turnLock, []any{t.lock}})
	}
	if err != nil || t.transient {
		return err
	}
	const clock = `SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)
		WHERE NOT $1 OR EXISTS (SELECT FROM nodes WHERE name = $2 AND state <> 'down')`
	micros, err := value[int64](context.Background(), tx, clock, t.fenced, node)
	if errors.Is(err, ErrNotFound) {
		return ErrDeclaredDown
	}
	tx.now = time.UnixMicro(micros).UTC()
	return err
}

func (tx *sharedTransaction) stamp() time.Time {
	tx.now = tx.now.Add(time.Microsecond)
	return tx.now
}
