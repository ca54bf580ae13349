package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	overseenPath        = projectPath + "/sandboxes/{sandbox_id}"
	overseenProcessPath = overseenPath + "/processes/{process_id}"
)

// sandboxOversight is for whoever watches a project's work. Its operations name
// the project, start nothing, and by looking keep no sandbox alive.
func sandboxOversight() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "inspect_sandboxes", Title: "Inspect a project's sandboxes", Method: "GET", Path: projectPath + "/sandboxes",
			Description: "List the project's sandboxes as `rent_list_sandboxes` does, each live one with its 24 newest samples of usage.",
		}, func(ctx context.Context, c *Call, r api.InspectSandboxesRequest) (api.List[api.Inspection], error) {
			return c.Sandboxes.InspectAll(ctx, r)
		}),

		declare(Operation{
			Name: "inspect_sandbox", Title: "Inspect a sandbox", Method: "GET", Path: overseenPath,
			Description: "Get a sandbox with its usage history. It renews no lease.",
		}, func(ctx context.Context, c *Call, r api.InProjectSandbox) (api.Inspection, error) {
			return c.Sandboxes.Inspect(ctx, r)
		}),

		declare(Operation{
			Name: "inspect_processes", Title: "Inspect a sandbox's processes", Method: "GET", Path: overseenPath + "/processes",
			Description: "List a sandbox's processes as `rent_list_processes` does. It renews no lease.",
		}, func(ctx context.Context, c *Call, r api.InspectProcessesRequest) (api.List[api.Process], error) {
			return c.Sandboxes.InspectProcesses(ctx, r)
		}),

		declare(Operation{
			Name: "inspect_output", Title: "Inspect a process's output", Method: "GET", Path: overseenProcessPath + "/output",
			Description: "Read, wait for or search a process's output as `rent_get_process_output` does. It renews no lease.",
		}, func(ctx context.Context, c *Call, r api.InspectOutputRequest) (api.Output, error) {
			return c.Sandboxes.InspectOutput(ctx, r)
		}),

		declare(Operation{
			Name: "stop_process", Title: "Stop a project's process", Method: "DELETE", Path: overseenProcessPath, Effect: Replaces, Audit: api.KindCommandKill,
			Stops:       true,
			Description: "End a process and its children as `rent_kill_process` does.",
		}, func(ctx context.Context, c *Call, r api.InProjectProcess) (api.Process, error) {
			return c.Sandboxes.KillProcess(ctx, r.ProjectID, api.KillProcessRequest{InProcess: r.InProcess})
		}),

		declare(Operation{
			Name: "stop_sandbox", Title: "Stop a project's sandbox", Method: "DELETE", Path: overseenPath, Effect: Replaces, Audit: api.KindSandboxTerminate,
			Stops:       true,
			Description: "End a sandbox as `rent_terminate_sandbox` does.",
		}, func(ctx context.Context, c *Call, r api.InProjectSandbox) (api.Sandbox, error) {
			return c.Sandboxes.Terminate(ctx, r.ProjectID, r.SandboxID)
		}),
	}
}

func jobOversight() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "inspect_job", Title: "Inspect a job", Method: "GET", Path: jobPath + "/summary",
			Description: "Get one job without its output. Unlike the list, it has the `blocked_hosts` of a job that still runs.",
		}, func(ctx context.Context, c *Call, r api.InJob) (api.JobSummary, error) {
			job, err := c.Jobs.Get(ctx, api.GetJobRequest{InJob: r, JobView: api.JobView{Bounded: api.Bounded{MaxBytes: 1}}})
			return job.JobSummary, err
		}),
	}
}
