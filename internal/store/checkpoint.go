package store

import (
	"database/sql"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// commitsPerCheckpoint comes to well under the 1,000 pages at which SQLite makes one itself.
	commitsPerCheckpoint = 48
	// lull is longer than the gap between the commits of one short command.
	lull = 10 * time.Millisecond
)

// A checkpointer moves SQLite's journal into its file when commits pause. SQLite would do so
// inside a commit, where a call waits for the disk, and still does if there is no pause.
// A checkpoint beside a writer is safe from SQLite 3.51.3 on.
type checkpointer struct {
	db      *sql.DB
	commits atomic.Int32
	timer   *time.Timer
	// running lets one wait for another, where SQLite would refuse it.
	running sync.Mutex
}

func newCheckpointer(db *sql.DB) *checkpointer {
	c := &checkpointer{db: db}
	c.timer = time.AfterFunc(lull, func() { c.run("PASSIVE") }) // which holds up no writer
	c.timer.Stop()
	return c
}

func (c *checkpointer) committed() {
	if c.commits.Add(1) >= commitsPerCheckpoint {
		c.timer.Reset(lull)
	}
}

func (c *checkpointer) run(mode string) {
	c.running.Lock()
	defer c.running.Unlock()
	c.commits.Store(0)
	_, _ = c.db.Exec("PRAGMA wal_checkpoint(" + mode + ")") // what it leaves stays in the journal
}
