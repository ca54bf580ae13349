package api

import "time"

// A Project owns tokens, grants, secrets, sandboxes, jobs and workspaces.
type Project struct {
	ProjectID string    `json:"project_id" jsonschema:"Its name."`
	Defaults  Defaults  `json:"defaults" jsonschema:"What its calls get when they are silent."`
	Limits    Limits    `json:"limits" jsonschema:"What it may have at once."`
	Network   Network   `json:"network" jsonschema:"What its sandboxes may reach."`
	CreatedAt time.Time `json:"created_at" jsonschema:"When it was made."`
	Warning   string    `json:"warning,omitempty" jsonschema:"At its creation, what the operator should know of how it is kept apart from others."`
}

// DeleteProjectRequest deletes a project and all that it owns.
type DeleteProjectRequest struct {
	InProject
	Terminate bool `json:"terminate,omitempty" default:"false" jsonschema:"End its live sandboxes and jobs. Otherwise it must have none."`
}

// Defaults are what a project's calls get when they are silent.
type Defaults struct {
	Env       map[string]string `json:"env,omitempty" max:"1000" entry:"131000" jsonschema:"Variables for every sandbox and job, beneath their own. A value can be a vault:// reference. Default: none."`
	Image     string            `json:"image,omitempty" max:"255" jsonschema:"The image of sandboxes and jobs. Default: host."`
	Workspace string            `json:"workspace,omitempty" max:"64" jsonschema:"The workspace of sandboxes and jobs. Default: scratch for a sandbox, and default for a job."`
	Isolation Isolation         `json:"isolation,omitempty" enum:"bubblewrap,gvisor" jsonschema:"The isolation of sandboxes, jobs and builds. Default: bubblewrap."`
	Network   bool              `json:"network,omitempty" jsonschema:"Whether sandboxes and jobs have a network. Default: false."`
	TimeoutS  int               `json:"timeout_s,omitempty" min:"1" max:"86400" jsonschema:"Length of a sandbox's lease in seconds. Default: 300."`
	Renew     bool              `json:"renew,omitempty" jsonschema:"Whether each call on a sandbox starts its lease again. Default: false."`
}

// SetDefaultsRequest replaces a project's defaults.
type SetDefaultsRequest struct {
	InProject
	Defaults
}

// Limits bound what a project has at once, and what one sandbox may use.
type Limits struct {
	MaxSandboxes   *int      `json:"max_sandboxes,omitempty" min:"0" max:"100000" jsonschema:"Live sandboxes. Default: the server's --max-sandboxes."`
	MaxJobs        *int      `json:"max_jobs,omitempty" min:"0" max:"100000" jsonschema:"Running jobs. More queue. Default: the server's --max-jobs."`
	MaxCPUCount    *int      `json:"max_cpu_count,omitempty" min:"1" max:"4096" jsonschema:"The ceiling of one sandbox's cpu_count. Default: four times the server's --cpu-count."`
	MaxMemoryMB    *int      `json:"max_memory_mb,omitempty" min:"32" max:"16777216" jsonschema:"The ceiling of its memory_mb. Default: four times the server's --memory-mb."`
	MaxDiskMB      *int      `json:"max_disk_mb,omitempty" min:"8" max:"8388608" jsonschema:"The ceiling of its disk_mb. Default: four times the server's --disk-mb."`
	MaxProcesses   *int      `json:"max_processes,omitempty" min:"8" max:"1000000" jsonschema:"The ceiling of its max_processes. Default: four times the server's --max-processes."`
	MaxWorkspaceMB *int      `json:"max_workspace_mb,omitempty" min:"1" max:"1073741824" jsonschema:"The size of each workspace in MiB. Default: the server's --workspace-mb."`
	MaxSnapshotMB  *int      `json:"max_snapshot_mb,omitempty" min:"0" max:"1073741824" jsonschema:"The size of all its snapshots, named sandboxes and sandboxes on disk together in MiB. Default: the server's --snapshot-mb."`
	MinIsolation   Isolation `json:"min_isolation,omitempty" enum:"bubblewrap,gvisor" jsonschema:"The weakest isolation of its sandboxes, jobs and builds. A call that names none gets it, and one that asks for less is refused. Default: bubblewrap."`
	AllowImages    []string  `json:"allow_images,omitzero" arg:"empty" max:"1000" entry:"255" jsonschema:"The images that it may use and have pulled: host, and names in which * is any text. A name with no tag covers every tag. An entry that names a registry lends the server's login and private addresses for it. Default: host and any image that is on the machine; with a network that allows *, any public image too."`
}

// SetLimitsRequest changes the limits that it names.
type SetLimitsRequest struct {
	InProject
	Limits
	Clear bool `json:"clear,omitempty" default:"false" jsonschema:"Give the limits that this call leaves out their defaults. Otherwise they stay as they are."`
}
