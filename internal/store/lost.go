package store

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// Losses are what was live on a node when it went down.
type Losses struct {
	Sandboxes []Sandbox
	Processes []Process
	// Projects has the project of each process's sandbox.
	Projects map[string]string
	Jobs     []Job
}

// lostWith finds the sandboxes that do not outlast a node's processes.
const lostWith = liveOn + " AND NOT " + lasts

// lostProcessOn finds the processes that do not, which are all but those in an image of their sandbox's memory.
const lostProcessOn = liveProcessOn + " AND NOT (SELECT hibernated FROM sandboxes WHERE sandboxes.id = sandbox_id)"

// DeclareDown marks a node as down and its work as lost, and records the events that tell makes of that.
// The sandboxes that last are paused instead, for keepPaused unless they have a name.
// It returns [ErrNotFound] if the node has beaten since it was read, or is down already.
func (s *Store) DeclareDown(n Node, keepPaused time.Duration, tell func(Losses) []api.Event) error {
	return s.transact(txOptions{exclusive: true}, func(tx transaction) error {
		// FOR UPDATE is what keeps the node from storing a share meanwhile.
		err := require(tx, change{`UPDATE nodes SET state = 'down', room = FALSE, load = 0
			WHERE name IN (SELECT name FROM nodes WHERE name = $1 AND beats = $2 AND state <> 'down' FOR UPDATE)`,
			[]any{n.Name, n.Beats}}, ErrNotFound)
		if err != nil {
			return err
		}
		lost, err := lossesOf(tx, n.Name)
		if err != nil {
			return err
		}
		args := []any{n.Name, tx.stamp().UnixMicro()}
		if err := applyAll(tx,
			deleteSealedOfLost(n.Name),
			change{"UPDATE processes SET reason = 'lost', ended_at = $2 WHERE " + lostProcessOn, args},
			change{
				`UPDATE sandboxes SET state = 'failed', end_reason = 'lost', paused_at = NULL, ended_at = $2
					WHERE ` + lostWith,
				args,
			},
			change{
				`UPDATE sandboxes SET state = 'paused', paused_at = $2,
					timeout_at = CASE name WHEN '' THEN CAST($3 AS BIGINT) ELSE CAST($4 AS BIGINT) END
					WHERE state = 'running' AND ` + liveOn,
				append(args, Now().Add(keepPaused).UnixMicro(), Now().Add(Forever).UnixMicro()),
			},
			change{
				`UPDATE sandboxes SET on_disk = TRUE, idle = FALSE,
					untold = 'The sandbox''s node went down, and none of its processes survived.'
					WHERE NOT on_disk AND ` + liveOn,
				args[:1],
			},
			change{
				"UPDATE jobs SET status = 'failed', reason = 'lost', request = '', ended_at = $2 WHERE " + liveOn,
				args,
			},
			change{"DELETE FROM slots WHERE node = $1", args[:1]},
		); err != nil {
			return err
		}
		return record(tx, tell(lost)...)
	})
}

func lossesOf(tx transaction, node string) (lost Losses, err error) {
	ctx := context.Background()
	var sandboxesErr, processesErr, jobsErr error
	lost.Sandboxes, sandboxesErr = all[Sandbox](ctx, tx, sandboxes.selectAll+"WHERE "+lostWith, node)
	lost.Processes, processesErr = all[Process](ctx, tx, processes.selectAll+"WHERE "+lostProcessOn, node)
	lost.Jobs, jobsErr = all[Job](ctx, tx, jobs.selectAll+"WHERE "+liveOn, node)
	lost.Projects = map[string]string{}
	return lost, errors.Join(sandboxesErr, processesErr, jobsErr, scan(ctx, tx, func(o owner) bool {
		lost.Projects[o.sandbox] = o.project
		return true
	}, `SELECT id, project_id FROM sandboxes
		WHERE id IN (SELECT sandbox_id FROM processes WHERE `+lostProcessOn+")", node))
}
