package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// RunJob starts a command in a sandbox of its own, and waits up to Wait seconds for
// its end. It is safe to repeat, by its idempotency key.
func (c *Client) RunJob(ctx context.Context, r api.RunJobRequest) (api.Job, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Job](ctx, c, "POST "+projectPath+"/jobs", r)
}

// GetJob returns a job and a part of its output, after waiting up to Wait seconds for its end.
func (c *Client) GetJob(ctx context.Context, r api.GetJobRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "GET "+jobPath, r)
}

// ListJobs returns a page of the project's jobs.
func (c *Client) ListJobs(ctx context.Context, r api.ListJobsRequest) (api.List[api.JobSummary], error) {
	return call[api.List[api.JobSummary]](ctx, c, "GET "+projectPath+"/jobs", r)
}

// JobOutput is [Client.ProcessOutput] for a job.
func (c *Client) JobOutput(ctx context.Context, r api.JobOutputRequest) (api.Output, error) {
	return call[api.Output](ctx, c, "GET "+jobPath+"/output", r)
}

// WriteJobStdin is [Client.WriteStdin] for a job.
func (c *Client) WriteJobStdin(ctx context.Context, r api.JobStdinRequest) (api.Written, error) {
	return exchange[api.Written](ctx, c, "POST "+jobPath+"/stdin", r, nil, canRepeat(r.Input))
}

// CancelJob ends a job, whether it runs or is queued. It is safe to repeat.
func (c *Client) CancelJob(ctx context.Context, r api.InJob) (api.Job, error) {
	return repeat[api.Job](ctx, c, "POST "+jobPath+"/cancel", r)
}

// KillJob is [Client.KillProcess] for a job.
func (c *Client) KillJob(ctx context.Context, r api.KillJobRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "POST "+jobPath+"/kill", r)
}
