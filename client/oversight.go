package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// These calls name the project, so the admin can make them too, and none renews a lease.

const (
	overseenPath        = projectPath + "/sandboxes/{sandbox_id}"
	overseenProcessPath = overseenPath + "/processes/{process_id}"
)

// InspectSandboxes lists a project's sandboxes, with their newest samples of usage.
func (c *Client) InspectSandboxes(ctx context.Context, r api.InspectSandboxesRequest) (api.List[api.Inspection], error) {
	return call[api.List[api.Inspection]](ctx, c, "GET "+projectPath+"/sandboxes", r)
}

// InspectSandbox returns a sandbox with its usage history.
func (c *Client) InspectSandbox(ctx context.Context, r api.InProjectSandbox) (api.Inspection, error) {
	return call[api.Inspection](ctx, c, "GET "+overseenPath, r)
}

// InspectProcesses lists a sandbox's processes.
func (c *Client) InspectProcesses(ctx context.Context, r api.InspectProcessesRequest) (api.List[api.Process], error) {
	return call[api.List[api.Process]](ctx, c, "GET "+overseenPath+"/processes", r)
}

// InspectOutput reads, searches or waits for a part of a process's output.
func (c *Client) InspectOutput(ctx context.Context, r api.InspectOutputRequest) (api.Output, error) {
	return call[api.Output](ctx, c, "GET "+overseenProcessPath+"/output", r)
}

// InspectJob returns a job without its output.
func (c *Client) InspectJob(ctx context.Context, r api.InJob) (api.JobSummary, error) {
	return call[api.JobSummary](ctx, c, "GET "+jobPath+"/summary", r)
}

// StopProcess ends one of a project's processes, and its children. It is safe to repeat.
func (c *Client) StopProcess(ctx context.Context, r api.InProjectProcess) (api.Process, error) {
	return repeat[api.Process](ctx, c, "DELETE "+overseenProcessPath, r)
}

// StopSandbox ends one of a project's sandboxes. It is safe to repeat.
func (c *Client) StopSandbox(ctx context.Context, r api.InProjectSandbox) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "DELETE "+overseenPath, r)
}

// CreateDashboardLink returns a code that signs one browser in to the dashboard, as the client's token. It is safe to repeat.
func (c *Client) CreateDashboardLink(ctx context.Context) (api.DashboardLink, error) {
	return repeat[api.DashboardLink](ctx, c, "POST /v1/dashboard/links", struct{}{})
}
