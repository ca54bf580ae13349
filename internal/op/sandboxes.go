package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
)

const (
	sandboxesPath = "/v1/sandboxes"
	sandboxPath   = sandboxesPath + "/{sandbox_id}"
)

func sandboxOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_create_sandbox", Title: "Create a sandbox", Method: "POST", Path: sandboxesPath, Effect: Adjusts,
			Brief: "Rent an isolated Linux sandbox for work of several steps. Files and processes stay between " +
				"calls. When its lease ends they are deleted, apart from a workspace. It has no network unless " +
				"you ask. Where its features say sudo, you can install packages. For one command, use " +
				"executor_run.",
			Description: "Rent an isolated Linux sandbox for work of several steps, and get the sandbox_id that the other rent_ tools need. " +
				"Files and background processes stay between calls. It has the server's installed programs, or those of an image or a snapshot, and only its own loopback unless you pass network. " +
				"Where its features say sudo and writable_system, sudo apt-get install works. " +
				"For a single command, use executor_run instead. It consumes one sandbox.rent, with network one network.egress, and one secrets.use for each secret in env, " +
				"and takes one of the project's sandbox slots until timeout_s runs out or you terminate it. " +
				"Then everything in it is deleted, except /work if you named a workspace; one that sleeps keeps its files until you terminate it.",
		}, func(ctx context.Context, c *Call, r api.CreateSandboxRequest) (api.Sandbox, error) {
			return c.Sandboxes.Create(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "rent_list_sandboxes", Title: "List sandboxes", Method: "GET", Path: sandboxesPath,
			Brief: "List the project's sandboxes, newest first. If you have the id, use rent_get_sandbox.",
			Description: "List the project's sandboxes, newest first: the live ones, unless you ask for a state. " +
				"Use it to find a sandbox again by its metadata. If you have the id, use rent_get_sandbox. It changes nothing and renews no lease.",
		}, func(ctx context.Context, c *Call, r api.ListSandboxesRequest) (api.List[api.Sandbox], error) {
			return c.Sandboxes.List(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_get_sandbox", Title: "Get a sandbox", Method: "GET", Path: sandboxPath,
			Brief: "Get a sandbox's state, limits, usage and end of lease. For what runs in it, use " +
				"rent_list_processes.",
			Description: "Get a sandbox's state, its limits and usage, and the time at which its lease runs out. It still answers after the end, with end_reason. " +
				"To see what runs in it, use rent_list_processes. It changes nothing, apart from renewing a lease that has renew.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.Sandbox, error) {
			return c.Sandboxes.Get(ctx, c.Project, r.SandboxID)
		}),

		declare(Operation{
			Name: "get_usage_history", Title: "Get a sandbox's usage history", Method: "GET", Path: sandboxPath + "/usage", RESTOnly: true,
			Description: "Get up to 720 samples of what a live sandbox uses. One is taken now, and one every 5 seconds while it has a command or has had a call within a minute. " +
				"They start afresh when the server does.",
		}, func(ctx context.Context, c *Call, r api.UsageHistoryRequest) (api.UsageHistory, error) {
			return c.Sandboxes.History(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_extend_sandbox", Title: "Extend a sandbox's lease", Method: "POST", Path: sandboxPath + "/extend", Effect: Adjusts, Audit: api.KindSandboxExtend,
			Brief: "Move the end of a sandbox's lease. Call it before long work: an ended sandbox is gone for good.",
			Description: "Make a live sandbox's lease run out timeout_s seconds from now, whether that is later or sooner than before. " +
				"Call it before long work: an ended sandbox cannot be brought back. To end one now, use rent_terminate_sandbox. Files and processes are untouched.",
		}, func(ctx context.Context, c *Call, r api.ExtendSandboxRequest) (api.Sandbox, error) {
			return c.Sandboxes.Extend(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "rent_terminate_sandbox", Title: "Terminate a sandbox", Method: "DELETE", Path: sandboxPath, Effect: Replaces, Audit: api.KindSandboxTerminate,
			Stops: true,
			Brief: "End a sandbox now, and delete its files, apart from a workspace. To stop one process, use " +
				"rent_kill_process.",
			Description: "End a sandbox now: kill its processes, delete its files and free its slot. It is safe to repeat. " +
				"To stop only one process, use rent_kill_process. A workspace at /work stays, and so does the output of the sandbox's processes.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.Sandbox, error) {
			return c.Sandboxes.Terminate(ctx, c.Project, r.SandboxID)
		}),

		declare(Operation{
			Name: "terminate_sandboxes", Title: "Terminate sandboxes by label", Method: "DELETE", Path: sandboxesPath, Effect: Replaces, RESTOnly: true, Audit: api.KindSandboxTerminate,
			Stops:       true,
			Description: "End every live sandbox of the project that has all the given labels, and list them.",
		}, func(ctx context.Context, c *Call, r api.TerminateSandboxesRequest) (api.List[api.Sandbox], error) {
			ended, err := c.Administration.End(ctx, admin.Ending{Project: c.Project, Labels: r.Metadata})
			return api.List[api.Sandbox]{Data: ended.Listed}, err
		}),
	}
}
