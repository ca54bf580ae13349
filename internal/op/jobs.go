package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	jobsPath = projectPath + "/jobs"
	jobPath  = jobsPath + "/{job_id}"
)

func jobOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "executor_run", Title: "Run a job", Method: "POST", Path: jobsPath, Effect: Runs,
			Brief: "Run one command as a job, in a new isolated sandbox that ends with it. Only /work stays, for " +
				"later jobs. Pass wait to get the result now, or follow it with executor_job. It has no network " +
				"unless you ask. For a server or several steps, use rent_create_sandbox.",
			Description: "Run one command in a new, isolated Linux sandbox that ends with it. Pass wait to get the output and exit code in this call; " +
				"otherwise, or if the job is still running then, follow it with executor_job. A command that fails is a normal result. " +
				"Only /work stays: it is a workspace that the project's later jobs see too. There is no network unless you pass network, and background processes end with the command; " +
				"for a server or an interactive program, use rent_create_sandbox instead. To use a secret, put its vault:// reference, from executor_sandbox, in env. " +
				"It consumes one executor.run, with network one network.egress, and one secrets.use for each secret, and queues while the project has no free job slot.",
		}, func(ctx context.Context, c *Call, r api.RunJobRequest) (api.Job, error) {
			return c.Jobs.Run(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "executor_ssh_run", Title: "Run a job on an SSH host", Method: "POST", Path: projectPath + "/ssh", Effect: Runs,
			Usable: hasSSHHosts,
			Brief: "Run a job on a real machine, one of the ssh_hosts that executor_sandbox lists. There is no " +
				"sandbox, so its changes are real. Pass wait, or follow it with executor_job.",
			Description: "Run one command on a real machine, one of the ssh_hosts that executor_sandbox lists. The server logs in with a key that you never see. " +
				"There is no sandbox and no /work, and what the command changes stays changed; to work on files in isolation, use executor_run instead. " +
				"Pass wait to get the output and exit code in this call, or follow it with executor_job. It consumes one executor.run and one secrets.use.",
		}, func(ctx context.Context, c *Call, r api.SSHRunRequest) (api.Job, error) {
			return c.Jobs.RunSSH(ctx, c.Caller, r)
		}),
		declare(Operation{
			Name: "executor_job", Title: "Get a job", Method: "GET", Path: jobPath,
			Brief: "Get a job's status and output, or wait for its end. To stop it, use executor_cancel.",
			Description: "Get the status and output of a job that executor_run or executor_ssh_run started. Pass wait to hold the call until it ends, and the previous next_offset " +
				"as result_offset to get only new output. Reading consumes nothing and works after the end. To stop the job, use executor_cancel.",
		}, func(ctx context.Context, c *Call, r api.GetJobRequest) (api.Job, error) {
			return c.Jobs.Get(ctx, r)
		}),

		declare(Operation{
			Name: "executor_cancel", Title: "Cancel a job", Method: "POST", Path: jobPath + "/cancel", Effect: Replaces, Audit: api.KindCommandKill,
			Stops: true,
			Brief: "Stop a queued or running job. Its output and /work stay.",
			Description: "Stop a job: take it out of the queue, or send it TERM and then KILL after 2 seconds. It returns when the job has ended, and leaves an ended job as it is. " +
				"The output, and what the job wrote to /work, stay. To only look at a job, use executor_job.",
		}, func(ctx context.Context, c *Call, r api.InJob) (api.Job, error) {
			return c.Jobs.Kill(ctx, api.KillJobRequest{InJob: r}, c.Defaults.MaxBytes)
		}),

		declare(Operation{
			Name: "list_jobs", Title: "List jobs", Method: "GET", Path: jobsPath, RESTOnly: true, Audience: Anyone,
			Description: "List the project's jobs, newest first, without their output.",
		}, func(ctx context.Context, c *Call, r api.ListJobsRequest) (api.List[api.JobSummary], error) {
			return c.Jobs.List(ctx, r)
		}),

		declare(Operation{
			Name: "get_job_output", Title: "Read a job's output", Method: "GET", Path: jobPath + "/output", RESTOnly: true, Audience: Anyone,
			Description: "Read, wait for or search a job's output, as `rent_get_process_output` does for a process.",
		}, func(ctx context.Context, c *Call, r api.JobOutputRequest) (api.Output, error) {
			p, err := c.Jobs.Process(ctx, r.InJob)
			if err != nil {
				return api.Output{}, err
			}
			return p.Output(ctx, r.OutputQuery)
		}),

		declare(Operation{
			Name: "kill_job", Title: "Signal a job", Method: "POST", Path: jobPath + "/kill", Effect: Alters, RESTOnly: true, Audience: Anyone, Audit: api.KindCommandKill,
			Stops:       true,
			Description: "Send a signal to a job's processes, or without one cancel it. A queued job is cancelled either way.",
		}, func(ctx context.Context, c *Call, r api.KillJobRequest) (api.Job, error) {
			return c.Jobs.Kill(ctx, r, c.Defaults.MaxBytes)
		}),

		declare(Operation{
			Name: "write_job_stdin", Title: "Write to a job", Method: "POST", Path: jobPath + "/stdin", Effect: Runs, RESTOnly: true, Audit: api.KindCommandStdin,
			Description: "Write to a running job that was started with `stdin`, and get what it prints after the write.",
		}, func(ctx context.Context, c *Call, r api.JobStdinRequest) (api.Written, error) {
			p, err := c.Jobs.Process(ctx, r.InJob)
			if err != nil {
				return api.Written{}, err
			}
			return p.Write(ctx, r.Input)
		}),

		declareStream(Operation{
			Name: "stream_job", Title: "Follow a job", Method: "GET", Path: jobPath + "/stream", Produces: Events, Description: streamDescription,
		}, func(ctx context.Context, c *Call, r api.StreamJobRequest) error {
			p, err := c.Jobs.Process(ctx, r.InJob)
			if err != nil {
				return err
			}
			return c.sendEvents(ctx, p, r.StreamQuery)
		}),

		declareStream(Operation{
			Name: "raw_job", Title: "Download a job's output", Method: "GET", Path: jobPath + "/raw", Produces: Bytes, Description: rawDescription,
		}, func(ctx context.Context, c *Call, r api.RawJobRequest) error {
			p, err := c.Jobs.Process(ctx, r.InJob)
			if err != nil {
				return err
			}
			return c.sendRaw(ctx, p, r.RawQuery)
		}),
	}
}
