package api

import "time"

// A Status is where a job stands in its life.
type Status string

// The statuses of a job.
const (
	StatusQueued  Status = "queued"
	StatusRunning Status = "running"
	StatusDone    Status = "done"
	StatusFailed  Status = "failed"
)

// JobSummary is a job without its output.
type JobSummary struct {
	JobID  string `json:"job_id" jsonschema:"Pass this to executor_job or executor_cancel."`
	Status Status `json:"status" jsonschema:"queued, running, done (it exited by itself, with any code) or failed (any other end)."`
	Outcome
	Detail    string    `json:"detail,omitempty" jsonschema:"Why its sandbox or its SSH connection could not be set up, or why its build has failed."`
	Command   string    `json:"command" jsonschema:"The command, cut to its first 4096 bytes."`
	Workspace string    `json:"workspace,omitempty" jsonschema:"The workspace at /work. Absent if the job is ephemeral."`
	Mounts    []Mount   `json:"mounts,omitempty" jsonschema:"Its other workspaces."`
	HostRef   string    `json:"host_ref,omitempty" jsonschema:"The SSH host that it runs on. Absent if it runs in a sandbox."`
	Build     *Build    `json:"build,omitempty" jsonschema:"The image that it builds, if it is a build."`
	Isolation Isolation `json:"isolation,omitempty" jsonschema:"bubblewrap or gvisor."`
	Network   bool      `json:"network,omitempty" jsonschema:"Whether it has a network."`
	PTY       bool      `json:"pty,omitempty" jsonschema:"Whether it has a terminal."`
	Blocked
	Metadata  map[string]string `json:"metadata,omitempty" jsonschema:"The labels given at creation."`
	CreatedBy string            `json:"created_by" jsonschema:"The id of the token that created it."`
	CreatedAt time.Time         `json:"created_at" jsonschema:"When it was accepted."`
	StartedAt *time.Time        `json:"started_at,omitempty" jsonschema:"When it left the queue."`
	EndedAt   *time.Time        `json:"ended_at,omitempty" jsonschema:"When it ended."`
}

// A Job is one command in a sandbox of its own.
type Job struct {
	JobSummary
	Output       string `json:"output" jsonschema:"Standard output and error in order of arrival, from result_offset on."`
	NextOffset   int64  `json:"next_offset" jsonschema:"Pass as result_offset to read on."`
	More         bool   `json:"more" jsonschema:"Whether there is output after next_offset already."`
	Tail         string `json:"tail,omitempty" jsonschema:"The end of the output, if the job has ended and there is more."`
	DroppedBytes int64  `json:"dropped_bytes,omitempty" jsonschema:"Bytes skipped because the log, past its cap or its retention, no longer holds them."`
	Lossy        bool   `json:"lossy,omitempty" jsonschema:"Whether a NUL or an invalid byte was replaced."`
	Note         string `json:"note,omitempty" jsonschema:"What to do next, or how to get what this reply lacks."`
}

// JobView says how long to wait for a job, and which output to return.
type JobView struct {
	Wait         int   `json:"wait,omitempty" default:"0" min:"0" max:"120" brief:"Seconds to wait for the end." jsonschema:"Seconds to hold the call for the job to end. The job runs on if they pass."`
	ResultOffset int64 `json:"result_offset,omitempty" default:"0" min:"0" brief:"Byte offset: the last next_offset." jsonschema:"Byte offset to read output from: the next_offset of the previous reply."`
	Bounded
}

// RunJobRequest starts a job.
type RunJobRequest struct {
	InProject
	Command    string            `json:"command,omitempty" max:"1048576" brief:"A bash script. Give this or argv." jsonschema:"A script to run in /work, as by bash -c. Give this or argv."`
	Argv       []string          `json:"argv,omitempty" max:"10000" entry:"131000" brief:"A program and its arguments." jsonschema:"A program and its arguments, run with no shell. Give this or command."`
	Env        map[string]string `json:"env,omitempty" max:"1000" entry:"131000" brief:"Variables. A whole value may be a secret's vault:// reference." jsonschema:"Environment variables. A whole value vault://service/key is replaced by that secret or its placeholder, and vault-agent://service/key by the socket of an SSH agent. Default: none."`
	Timeout    int               `json:"timeout,omitempty" default:"600" min:"1" max:"86400" brief:"Seconds until it is killed." jsonschema:"Seconds of running after which the job is killed."`
	Workspace  string            `json:"workspace,omitempty" arg:"inherited" max:"64" brief:"The workspace at /work. Default: default." jsonschema:"The workspace to put at /work, made if it is new. Its files stay for later jobs. Default: default."`
	Ephemeral  bool              `json:"ephemeral,omitempty" default:"false" brief:"Use an empty /work that is not kept." jsonschema:"Use an empty /work that ends with the job, in place of a workspace."`
	Mounts     []Mount           `json:"mounts,omitempty" max:"16" brief:"More workspaces, outside /work." jsonschema:"More workspaces, each at a path outside /work, made if new. Default: none."`
	Stdin      bool              `json:"stdin,omitempty" default:"false" brief:"Only for REST." jsonschema:"Keep standard input open for the job's REST stdin route. It is of no use over MCP, where no tool writes to a job; use the stdin of rent_exec."`
	Image      string            `json:"image,omitempty" arg:"inherited" default:"host" max:"255" brief:"A container image such as python:3.12, or host for the server's programs." jsonschema:"The system folders: a container image such as python:3.12, which is pulled at its first use, or host, which shows the programs installed on the server's machine."`
	SnapshotID string            `json:"snapshot_id,omitempty" max:"128" brief:"Start from this snapshot." jsonschema:"Start with the files of this snapshot, by its id or its name, on the image that it was taken on. Default: none."`
	Isolation  Isolation         `json:"isolation,omitempty" enum:"bubblewrap,gvisor" brief:"gvisor gives it its own kernel." jsonschema:"bubblewrap shares the host's kernel, and gvisor gives it one of its own. Default: the strongest of the project's default, its min_isolation and the snapshot's, or else bubblewrap."`
	Metadata   map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" brief:"Labels." jsonschema:"Labels by which to find the job later. Default: none."`
	PTY        bool              `json:"pty,omitempty" default:"false" brief:"Only for REST." jsonschema:"Give it a terminal, which is of no use over MCP."`
	TerminalSize
	Reach
	Resources
	JobView
	Repeatable
}

// InJob addresses a job.
type InJob struct {
	InProject
	JobID string `json:"job_id" arg:"required" max:"64" brief:"The job." jsonschema:"The job, as executor_run returned it."`
}

// GetJobRequest reads a job's status and output.
type GetJobRequest struct {
	InJob
	JobView
}

// ListJobsRequest finds jobs.
type ListJobsRequest struct {
	InProject
	Status   Status            `json:"status,omitempty" enum:"queued,running,done,failed" jsonschema:"Only jobs with this status. Default: all."`
	Metadata map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" jsonschema:"Only jobs that have all these labels. Default: any."`
	Page
}

// JobOutputRequest reads the output of a job by stream.
type JobOutputRequest struct {
	InJob
	OutputQuery
}

// StreamJobRequest follows a job as server-sent events.
type StreamJobRequest struct {
	InJob
	StreamQuery
}

// RawJobRequest follows a job as plain bytes.
type RawJobRequest struct {
	InJob
	RawQuery
}

// JobStdinRequest writes to a job.
type JobStdinRequest struct {
	InJob
	Input
}

// KillJobRequest ends or signals a job.
type KillJobRequest struct {
	InJob
	Kill
}
