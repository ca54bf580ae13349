package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

const (
	sandboxPath    = "/v1/sandboxes/{sandbox_id}"
	processPath    = sandboxPath + "/processes/{process_id}"
	projectPath    = "/v1/projects/{project_id}"
	jobsPath       = projectPath + "/jobs"
	workspacesPath = projectPath + "/workspaces"
)

// Identity says whose the token is.
func (c *Client) Identity(ctx context.Context) (api.Identity, error) {
	return call[api.Identity](ctx, c, "GET /v1/whoami", struct{}{})
}

// Overview says what the token's project can use.
func (c *Client) Overview(ctx context.Context, r api.InProject) (api.Overview, error) {
	return call[api.Overview](ctx, c, "GET "+projectPath+"/executor", r)
}

// Stop stops the server.
func (c *Client) Stop(ctx context.Context, r api.StopRequest) (api.Stopped, error) {
	return call[api.Stopped](ctx, c, "POST /v1/server/stop", r)
}

// CreateSandbox rents a sandbox.
func (c *Client) CreateSandbox(ctx context.Context, r api.CreateSandboxRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "POST /v1/sandboxes", r)
}

// ListSandboxes lists sandboxes.
func (c *Client) ListSandboxes(ctx context.Context, r api.ListSandboxesRequest) (api.List[api.Sandbox], error) {
	return call[api.List[api.Sandbox]](ctx, c, "GET /v1/sandboxes", r)
}

// GetSandbox returns a sandbox.
func (c *Client) GetSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "GET "+sandboxPath, r)
}

// ExtendSandbox moves the end of a lease.
func (c *Client) ExtendSandbox(ctx context.Context, r api.ExtendSandboxRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "POST "+sandboxPath+"/extend", r)
}

// PauseSandbox freezes a sandbox.
func (c *Client) PauseSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "POST "+sandboxPath+"/pause", r)
}

// ResumeSandbox lets a paused sandbox run.
func (c *Client) ResumeSandbox(ctx context.Context, r api.ResumeSandboxRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "POST "+sandboxPath+"/resume", r)
}

// TerminateSandbox ends a sandbox.
func (c *Client) TerminateSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "DELETE "+sandboxPath, r)
}

// TerminateSandboxes ends sandboxes by their labels.
func (c *Client) TerminateSandboxes(ctx context.Context, r api.TerminateSandboxesRequest) (api.List[api.Sandbox], error) {
	return call[api.List[api.Sandbox]](ctx, c, "DELETE /v1/sandboxes", r)
}

// Exec runs a command and waits for it.
func (c *Client) Exec(ctx context.Context, r api.ExecRequest) (api.ExecResult, error) {
	return call[api.ExecResult](ctx, c, "POST "+sandboxPath+"/exec", r)
}

// StartProcess starts a command.
func (c *Client) StartProcess(ctx context.Context, r api.StartProcessRequest) (api.Process, error) {
	return call[api.Process](ctx, c, "POST "+sandboxPath+"/processes", r)
}

// ListProcesses lists a sandbox's processes.
func (c *Client) ListProcesses(ctx context.Context, r api.ListProcessesRequest) (api.List[api.Process], error) {
	return call[api.List[api.Process]](ctx, c, "GET "+sandboxPath+"/processes", r)
}

// GetProcess returns a process.
func (c *Client) GetProcess(ctx context.Context, r api.InProcess) (api.Process, error) {
	return call[api.Process](ctx, c, "GET "+processPath, r)
}

// ProcessOutput reads a process's output.
func (c *Client) ProcessOutput(ctx context.Context, r api.ProcessOutputRequest) (api.Output, error) {
	return call[api.Output](ctx, c, "GET "+processPath+"/output", r)
}

// WriteStdin writes to a process.
func (c *Client) WriteStdin(ctx context.Context, r api.WriteStdinRequest) (api.Written, error) {
	return call[api.Written](ctx, c, "POST "+processPath+"/stdin", r)
}

// KillProcess ends or signals a process.
func (c *Client) KillProcess(ctx context.Context, r api.KillProcessRequest) (api.Process, error) {
	return call[api.Process](ctx, c, "POST "+processPath+"/kill", r)
}

// ReadFile reads a part of a file.
func (c *Client) ReadFile(ctx context.Context, r api.ReadFileRequest) (api.FileContent, error) {
	return call[api.FileContent](ctx, c, "GET "+sandboxPath+"/files", r)
}

// WriteFile writes a file.
func (c *Client) WriteFile(ctx context.Context, r api.WriteFileRequest) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, "PUT "+sandboxPath+"/files", r)
}

// EditFile replaces text in a file.
func (c *Client) EditFile(ctx context.Context, r api.EditFileRequest) (api.Edited, error) {
	return call[api.Edited](ctx, c, "PATCH "+sandboxPath+"/files", r)
}

// RunJob starts a job.
func (c *Client) RunJob(ctx context.Context, r api.RunJobRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "POST "+jobsPath, r)
}

// GetJob returns a job.
func (c *Client) GetJob(ctx context.Context, r api.GetJobRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "GET "+jobsPath+"/{job_id}", r)
}

// JobOutput reads a job's output.
func (c *Client) JobOutput(ctx context.Context, r api.JobOutputRequest) (api.Output, error) {
	return call[api.Output](ctx, c, "GET "+jobsPath+"/{job_id}/output", r)
}

// ListJobs lists jobs.
func (c *Client) ListJobs(ctx context.Context, r api.ListJobsRequest) (api.List[api.JobSummary], error) {
	return call[api.List[api.JobSummary]](ctx, c, "GET "+jobsPath, r)
}

// WriteJobStdin writes to a job.
func (c *Client) WriteJobStdin(ctx context.Context, r api.JobStdinRequest) (api.Written, error) {
	return call[api.Written](ctx, c, "POST "+jobsPath+"/{job_id}/stdin", r)
}

// KillJob ends or signals a job.
func (c *Client) KillJob(ctx context.Context, r api.KillJobRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "POST "+jobsPath+"/{job_id}/kill", r)
}

// ListWorkspaces lists workspaces.
func (c *Client) ListWorkspaces(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Workspace], error) {
	return call[api.List[api.Workspace]](ctx, c, "GET "+workspacesPath, r)
}

// CreateWorkspace makes a workspace.
func (c *Client) CreateWorkspace(ctx context.Context, r api.CreateWorkspaceRequest) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, "PUT "+workspacesPath+"/{name}", r)
}

// DeleteWorkspace deletes a workspace.
func (c *Client) DeleteWorkspace(ctx context.Context, r api.InWorkspace) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, "DELETE "+workspacesPath+"/{name}", r)
}

// DownloadArchive returns a sandbox's files as a tar archive.
func (c *Client) DownloadArchive(ctx context.Context, r api.AtPath) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+sandboxPath+"/archive", r)
}

// UploadArchive adds a tar archive to a sandbox's files.
func (c *Client) UploadArchive(ctx context.Context, r api.AtPath, archive io.Reader) (api.Unpacked, error) {
	return upload[api.Unpacked](ctx, c, "PUT "+sandboxPath+"/archive", r, archive)
}

// DownloadWorkspace returns a workspace's files as a tar archive.
func (c *Client) DownloadWorkspace(ctx context.Context, r api.WorkspaceArchiveRequest) (io.ReadCloser, error) {
	return download(ctx, c, "GET "+workspacesPath+"/{name}/archive", r)
}

// UploadWorkspace adds a tar archive to a workspace's files.
func (c *Client) UploadWorkspace(ctx context.Context, r api.WorkspaceArchiveRequest, archive io.Reader) (api.Unpacked, error) {
	return upload[api.Unpacked](ctx, c, "PUT "+workspacesPath+"/{name}/archive", r, archive)
}
