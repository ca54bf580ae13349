package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

func pauseOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_pause_sandbox", Title: "Pause a sandbox", Method: "POST", Path: sandboxPath + "/pause", Effect: Adjusts, Audit: api.KindSandboxPause,
			Brief: "Stop a sandbox and its lease until rent_resume_sandbox. Its files stay. Without a name, it ends " +
				"at the new timeout_at.",
			Description: "Stop a sandbox's lease until rent_resume_sandbox. By default its processes and their timeouts freeze, and it keeps its slot; under gvisor they go to disk, and with keep: files they end. It is safe to repeat. " +
				"Meanwhile you can get it, read its output, snapshot it and terminate it. Its files and env survive a reboot. Without a name, it ends at the new timeout_at unless it is resumed. " +
				"To keep a state to go back to, use rent_snapshot_sandbox.",
		}, func(ctx context.Context, c *Call, r api.PauseSandboxRequest) (api.Sandbox, error) {
			return c.Sandboxes.Pause(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_resume_sandbox", Title: "Resume a sandbox", Method: "POST", Path: sandboxPath + "/resume", Effect: Adjusts, Audit: api.KindSandboxResume,
			Brief: "Let a sandbox run again after rent_pause_sandbox, on a new lease.",
			Description: "Let a paused sandbox run again, on a new lease of timeout_s. Its note names any processes that did not survive. It consumes nothing. " +
				"On a sandbox that runs, it only makes the lease last at least that long; to shorten one, use rent_extend_sandbox.",
		}, func(ctx context.Context, c *Call, r api.ResumeSandboxRequest) (api.Sandbox, error) {
			return c.Sandboxes.Resume(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_snapshot_sandbox", Title: "Snapshot a sandbox", Method: "POST", Path: sandboxPath + "/snapshots", Effect: Adjusts,
			Usable: canSnapshot,
			Brief: "Save a sandbox's files and env; processes only with memory. It is cheap, so take one before a risky " +
				"step. Pass the snapshot_id to rent_rollback_sandbox, rent_diff or rent_create_sandbox.",
			Description: "Save a running or paused sandbox as it is at one moment: what it has installed, changed and deleted, its home, /tmp, /work (a workspace or a draft too) and env. " +
				"It copies only what has changed since the last one, so take one before any risky step. " +
				"Pass the snapshot_id to rent_rollback_sandbox, rent_diff, rent_create_sandbox or executor_run. Mounts are not saved, and processes only with memory. " +
				"It counts toward the project's max_snapshot_mb until it is deleted.",
		}, func(ctx context.Context, c *Call, r api.SnapshotRequest) (api.Snapshot, error) {
			return c.Sandboxes.Snapshot(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "rent_rollback_sandbox", Title: "Roll a sandbox back", Method: "POST", Path: sandboxPath + "/rollback", Effect: Alters,
			Usable: canSnapshot,
			Brief: "Give a sandbox the files and env of a snapshot, and end its processes. It returns a snapshot_id " +
				"of the state before, so nothing is lost.",
			Description: "Give a sandbox the files and env of a snapshot, under the same sandbox_id, and end its processes. Those of a snapshot with memory go on. It first snapshots the present files and returns that snapshot_id, so none is lost. " +
				"Its settings, its mounts and the user's folder of a draft stay as they are. It is refused while others use its workspace. To keep both states running, use rent_create_sandbox.",
		}, func(ctx context.Context, c *Call, r api.RollbackRequest) (api.RolledBack, error) {
			return c.Sandboxes.RollBack(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "rent_fork_sandbox", Title: "Fork a sandbox", Method: "POST", Path: sandboxPath + "/fork", Effect: Adjusts,
			Usable: canSnapshot,
			Brief: "Start copies of a running sandbox, to try several things at once. Each has its own files; " +
				"processes only with memory.",
			Description: "Start copies of a running sandbox, to try several things at once. Each has its own copy of the files, /work too, the same env, labels, settings and mounts, and the processes only with memory. " +
				"Each consumes what creating it would. To start copies later, use rent_snapshot_sandbox.",
		}, func(ctx context.Context, c *Call, r api.ForkRequest) (api.Forks, error) {
			return c.Sandboxes.Fork(ctx, c.Caller, r)
		}),
	}
}
