package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// batch bounds the rows of one deletion, which calls have to wait for.
const batch = "200"

// Retention returns the named period as it was last set.
func (s *Store) Retention(ctx context.Context, name string) (time.Duration, error) {
	seconds, err := value[int64](ctx, s, "SELECT seconds FROM retention WHERE name = $1", name)
	return time.Duration(seconds) * time.Second, err
}

// SetRetention stores a period.
func (s *Store) SetRetention(name string, keep time.Duration, event api.Event) error {
	return s.administer(event, change{
		`INSERT INTO retention (name, seconds) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET seconds = excluded.seconds`,
		[]any{name, int64(keep / time.Second)},
	})
}

// A Command names a process or a job, and so its log.
type Command struct {
	ID string
	// sandbox is empty for a job.
	sandbox string
}

func (c *Command) fields() []any { return []any{&c.ID, &c.sandbox} }

// CommandsEndedBefore returns some of the processes and jobs that ended before t.
func (s *Store) CommandsEndedBefore(ctx context.Context, t time.Time) ([]Command, error) {
	// What ended before t was made before t, and that has an index.
	return all[Command](ctx, s, `SELECT id, sandbox_id FROM processes WHERE sandbox_id < $1 AND ended_at < $3
		UNION ALL SELECT id, '' FROM jobs WHERE id < $2 AND ended_at < $3 LIMIT `+batch,
		firstID(SandboxPrefix, t), firstID(JobPrefix, t), t.UnixMicro())
}

// CommandsOf returns some of a project's processes and jobs on this node.
func (s *Store) CommandsOf(ctx context.Context, project string) ([]Command, error) {
	return all[Command](ctx, s, `SELECT id, sandbox_id FROM processes
		WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE project_id = $1 AND node = $2)
		UNION ALL SELECT id, '' FROM jobs WHERE project_id = $1 AND node = $2 LIMIT `+batch, project, s.node)
}

// LiveCommands returns the ids of the processes and jobs that have no end on record.
func (s *Store) LiveCommands(ctx context.Context) (map[string]bool, error) {
	live := map[string]bool{}
	return live, scan(ctx, s, func(c Command) bool {
		live[c.ID] = true
		return true
	}, `SELECT id, sandbox_id FROM processes WHERE ended_at IS NULL
		UNION ALL SELECT id, '' FROM jobs WHERE ended_at IS NULL`)
}

// DeleteCommands deletes the records of processes and jobs.
func (s *Store) DeleteCommands(commands []Command) error {
	changes := make([]change, len(commands))
	for i, c := range commands {
		if c.sandbox == "" {
			changes[i] = change{"DELETE FROM jobs WHERE id = $1", []any{c.ID}}
		} else {
			changes[i] = deleteProcess(c.sandbox, c.ID)
		}
	}
	return s.commit(txOptions{lock: "retention"}, nil, func(tx transaction) error { return applyAll(tx, changes...) })
}

// DeleteSandboxesEndedBefore deletes the sandboxes that ended before t and have no process left.
func (s *Store) DeleteSandboxesEndedBefore(ctx context.Context, t time.Time) error {
	return s.deleteAll(ctx, change{`DELETE FROM sandboxes WHERE id IN (
		SELECT id FROM sandboxes AS ended WHERE id < $1 AND ended_at < $2
		AND NOT EXISTS (SELECT 1 FROM processes WHERE sandbox_id = ended.id) LIMIT ` + batch + ")",
		[]any{firstID(SandboxPrefix, t), t.UnixMicro()}})
}

// DeleteEventsBefore deletes the events from before t.
func (s *Store) DeleteEventsBefore(ctx context.Context, t time.Time) error {
	return s.deleteAll(ctx, change{
		"DELETE FROM events WHERE id IN (SELECT id FROM events WHERE id < $1 LIMIT " + batch + ")",
		[]any{firstID(eventPrefix, t)},
	})
}

// deleteAll repeats a deletion until it finds nothing, and lets other writers in between.
func (s *Store) deleteAll(ctx context.Context, c change) (err error) {
	for deleted := int64(1); deleted > 0 && err == nil; {
		err = s.transact(txOptions{lock: "retention"}, func(tx transaction) (err error) {
			deleted, err = tx.apply(c)
			return err
		})
		if err == nil {
			err = ctx.Err()
		}
	}
	return err
}
