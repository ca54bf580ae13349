package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

func pauseOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_pause_sandbox", Title: "Pause a sandbox", Method: "POST", Path: sandboxPath + "/pause", Effect: Adjusts, Audit: api.KindSandboxPause,
			Description: "Freeze a sandbox's processes, with their memory, and stop its lease and its commands' timeouts, until rent_resume_sandbox. It is safe to repeat. " +
				"Meanwhile you can get it, read its output, snapshot it and terminate it. It keeps its slot, and ends at the new timeout_at unless it is resumed. " +
				"It does not survive a reboot of the machine; to keep files for good, use rent_snapshot_sandbox.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.Sandbox, error) {
			return c.Sandboxes.Pause(ctx, c.Project, r.SandboxID)
		}),

		declare(Operation{
			Name: "rent_resume_sandbox", Title: "Resume a sandbox", Method: "POST", Path: sandboxPath + "/resume", Effect: Adjusts, Audit: api.KindSandboxResume,
			Description: "Let a paused sandbox's processes go on where they stopped, on a new lease of timeout_s. It consumes nothing. " +
				"On a sandbox that runs, it only makes the lease last at least that long; to shorten one, use rent_extend_sandbox.",
		}, func(ctx context.Context, c *Call, r api.ResumeSandboxRequest) (api.Sandbox, error) {
			return c.Sandboxes.Resume(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_snapshot_sandbox", Title: "Snapshot a sandbox", Method: "POST", Path: sandboxPath + "/snapshots", Effect: Adjusts,
			Description: "Save the files of a running or paused sandbox, as they are at one moment: what it has installed, changed and deleted, its home, /tmp and /work. " +
				"Pass the snapshot_id to rent_create_sandbox or executor_run to start any number of independent copies at once. " +
				"Processes, memory, env and a workspace are not saved; to keep processes, use rent_pause_sandbox. The sandbox stands still for the copy, then goes on. " +
				"The snapshot counts toward the project's max_snapshot_mb, and stays until it is deleted.",
		}, func(ctx context.Context, c *Call, r api.SnapshotRequest) (api.Snapshot, error) {
			return c.Sandboxes.Snapshot(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "fork_sandbox", Title: "Fork a sandbox", Method: "POST", Path: sandboxPath + "/fork", Effect: Adjusts, RESTOnly: true,
			Description: "Start copies of a running sandbox, with its files, `env`, labels and settings, and none of its processes. A workspace is shared, not copied. " +
				"Each consumes what creating it would.",
		}, func(ctx context.Context, c *Call, r api.ForkRequest) (api.Forks, error) {
			return c.Sandboxes.Fork(ctx, c.Caller, r)
		}),
	}
}
