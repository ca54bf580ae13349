package api

import "time"

// A State is where a sandbox stands in its life.
type State string

// The states of a sandbox.
const (
	StateRunning    State = "running"
	StatePaused     State = "paused"
	StateTerminated State = "terminated"
	StateFailed     State = "failed"
)

// An EndReason says why a sandbox ended.
type EndReason string

// The reasons for which a sandbox ends.
const (
	EndTerminated EndReason = "terminated"
	EndTimeout    EndReason = "timeout"
	EndLost       EndReason = "lost"
)

// Keep says what a pause keeps.
type Keep string

// What a pause can keep. Memory includes the files.
const (
	KeepMemory Keep = "memory"
	KeepFiles  Keep = "files"
)

// A Sandbox is an isolated machine on a lease.
type Sandbox struct {
	SandboxID  string       `json:"sandbox_id" jsonschema:"Pass this to the other rent_ tools."`
	ID         string       `json:"id" jsonschema:"The same as sandbox_id."`
	Name       string       `json:"name,omitempty" jsonschema:"Can stand in for sandbox_id."`
	State      State        `json:"state" jsonschema:"running, paused, terminated or failed."`
	Keep       Keep         `json:"keep,omitempty" jsonschema:"What its pause has kept: memory or files."`
	EndReason  EndReason    `json:"end_reason,omitempty" jsonschema:"Why it ended: terminated (by a call), timeout (the lease ran out, or it stayed paused for too long) or lost (it died, as in a reboot)."`
	Image      string       `json:"image" jsonschema:"The image of its system folders."`
	SnapshotID string       `json:"snapshot_id,omitempty" jsonschema:"The snapshot that it started from, or was last rolled back to."`
	Template   string       `json:"template" jsonschema:"Its snapshot_id, or else its image."`
	Isolation  Isolation    `json:"isolation" jsonschema:"bubblewrap or gvisor."`
	Workspace  string       `json:"workspace,omitempty" jsonschema:"The workspace at /work. Absent if /work is scratch."`
	User       string       `json:"user" jsonschema:"Whom its commands run as: its image's USER, or else user."`
	Cwd        string       `json:"cwd" jsonschema:"Where its commands and relative paths start: /work, or with no workspace its image's WORKDIR."`
	Entrypoint bool         `json:"entrypoint,omitempty" jsonschema:"Whether it starts its image's ENTRYPOINT and CMD."`
	Mounts     []Mount      `json:"mounts,omitempty" jsonschema:"Its other workspaces."`
	Network    bool         `json:"network" jsonschema:"Whether it can reach the project's hosts."`
	AllowHosts []string     `json:"allow_hosts,omitzero" jsonschema:"The only hosts that it may reach. Absent if all the project's."`
	DenyHosts  []string     `json:"deny_hosts,omitempty" jsonschema:"The hosts that it is kept from."`
	Ports      PortSettings `json:"ports,omitzero" jsonschema:"How visitors reach its ports, if that has been set."`
	Blocked
	Resources
	Enforced   []Limit           `json:"enforced" jsonschema:"Which of its four limits this server enforces."`
	Usage      Usage             `json:"usage,omitzero" jsonschema:"What it uses, or used at its end. Only getting or ending one sandbox tells that of a live one."`
	Features   Features          `json:"features" jsonschema:"What it can do here."`
	Renew      bool              `json:"renew" jsonschema:"Whether each call, and its commands' work, starts the lease again."`
	Sleeps     bool              `json:"sleeps,omitempty" jsonschema:"Whether it pauses when idle, and wakes at the next call or visit."`
	AutoPause  bool              `json:"auto_pause" jsonschema:"Whether it pauses, and does not end, when the lease runs out."`
	AutoResume bool              `json:"auto_resume,omitempty" jsonschema:"Whether a call or a visitor resumes it."`
	Metadata   map[string]string `json:"metadata" jsonschema:"The labels given at creation."`
	CreatedBy  string            `json:"created_by" jsonschema:"The id of the token that created it."`
	CreatedAt  time.Time         `json:"created_at" jsonschema:"When it was created."`
	StartedAt  time.Time         `json:"started_at" jsonschema:"The same as created_at."`
	TimeoutAt  time.Time         `json:"timeout_at" jsonschema:"When the lease runs out or, if paused, when it ends."`
	PausedAt   *time.Time        `json:"paused_at,omitempty" jsonschema:"Since when it is paused."`
	EndedAt    *time.Time        `json:"ended_at,omitempty" jsonschema:"When it ended."`
	Note       string            `json:"note,omitempty" jsonschema:"News for you, such as which processes did not survive."`
	// EntrypointError is not stored, so only the call that has waited for the entrypoint has it.
	EntrypointError string `json:"entrypoint_error,omitempty" jsonschema:"In the reply that made the sandbox: why its entrypoint did not start or get healthy."`
}

// Features are the parts of a sandbox that depend on its isolation, and on how the server runs.
type Features struct {
	RootUser       bool `json:"root_user" jsonschema:"Whether commands can run as root."`
	WritableSystem bool `json:"writable_system" jsonschema:"Whether root can change the sandbox's private copy of /usr and /etc."`
	Sudo           bool `json:"sudo" jsonschema:"Whether sudo works, with no password."`
	Pause          bool `json:"pause" jsonschema:"Whether a pause can keep its memory."`
	MemorySnapshot bool `json:"memory_snapshot" jsonschema:"Whether a snapshot or a fork can have its memory."`
	HardDiskLimit  bool `json:"hard_disk_limit" jsonschema:"Whether a write past disk_mb fails. Otherwise the files are measured, and commands are killed soon after they pass it."`
}

// CreateSandboxRequest rents a sandbox.
type CreateSandboxRequest struct {
	Name       string            `json:"name,omitempty" max:"64" brief:"Get or make the sandbox of this name. It sleeps when idle, and keeps its files." jsonschema:"Return the live sandbox of this name, or make it. It sleeps when idle, wakes at the next call, and keeps its files until you terminate it. Default: none."`
	TimeoutS   int               `json:"timeout_s,omitempty" arg:"inherited" default:"300" min:"1" max:"86400" brief:"The lease, in seconds." jsonschema:"Length of the lease in seconds. When it runs out, the sandbox and its processes end."`
	Image      string            `json:"image,omitempty" arg:"inherited" default:"host" max:"255" brief:"A container image such as python:3.12, or host for the server's programs." jsonschema:"The system folders: a container image such as python:3.12, which is pulled at its first use, or host, which shows the programs installed on the server's machine."`
	SnapshotID string            `json:"snapshot_id,omitempty" max:"128" brief:"Start from this snapshot." jsonschema:"Start with the files and env of this snapshot, by its id or its name, on the image that it was taken on. Default: none."`
	Template   string            `json:"template,omitempty" max:"255" brief:"A snapshot or an image." jsonschema:"In place of snapshot_id or image: a snapshot's id or name, or else an image. base is the project's default image, and so is code-interpreter-v1 unless a snapshot has that name. Default: none."`
	Isolation  Isolation         `json:"isolation,omitempty" enum:"bubblewrap,gvisor" brief:"gvisor gives it its own kernel." jsonschema:"bubblewrap shares the host's kernel, and gvisor gives it one of its own. Default: the strongest of the project's default, its min_isolation and the snapshot's, or else bubblewrap."`
	Workspace  string            `json:"workspace,omitempty" arg:"inherited" max:"64" brief:"A workspace for /work, made if new. It outlives the sandbox." jsonschema:"A workspace to put at /work, made if it is new. Its files outlive the sandbox and are shared with jobs. Default: /work is scratch."`
	Mounts     []Mount           `json:"mounts,omitempty" max:"16" brief:"More workspaces, outside /work." jsonschema:"More workspaces, each at a path outside /work, made if new. Default: none."`
	Env        map[string]string `json:"env,omitempty" max:"1000" entry:"131000" brief:"Variables. A whole value may be a secret's vault:// reference." jsonschema:"Environment variables for every command in the sandbox. A whole value vault://service/key is replaced by that secret or its placeholder, and vault-agent://service/key by the socket of an SSH agent. Default: none."`
	Metadata   map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" brief:"Labels." jsonschema:"Labels by which to find the sandbox later. Default: none."`
	Renew      *bool             `json:"renew,omitempty" arg:"inherited" brief:"Renew the lease while in use." jsonschema:"Start timeout_s again at each call, and while commands print or compute, so that it runs out only when idle. Default: false, or true with a name."`
	AutoPause  bool              `json:"auto_pause,omitempty" default:"false" brief:"Pause at the lease's end." jsonschema:"Pause the sandbox, and do not end it, when the lease runs out."`
	AutoResume bool              `json:"auto_resume,omitempty" default:"false" brief:"Resume when used." jsonschema:"When it is paused, let a command, a file operation or a visitor of its ports resume it, for another timeout_s or at least a minute."`
	Entrypoint *bool             `json:"entrypoint,omitempty" brief:"Start the image's ENTRYPOINT and CMD." jsonschema:"Start the image's ENTRYPOINT and CMD as a process with the tag entrypoint, and again whenever the sandbox has lost its processes. The call waits up to 45 seconds for the image's HEALTHCHECK to pass. Default: whether the image has the label sublet.entrypoint=true."`
	WaitS      int               `json:"wait_s,omitempty" default:"0" min:"0" max:"120" brief:"Seconds to wait for a free slot." jsonschema:"Seconds to wait for room if the project has all the sandboxes it may have, or the machine is short of disk or memory."`
	Reach
	Resources
	Repeatable
	HeaderRules []HeaderRule `json:"header_rules,omitempty" max:"100" brief:"Headers to set on HTTPS requests." jsonschema:"Headers to set on its HTTPS requests, of 256 KiB in all. Each secret in them consumes one secrets.use. Default: none."`
}

// ListSandboxesRequest finds sandboxes.
type ListSandboxesRequest struct {
	State    State             `json:"state,omitempty" enum:"running,paused,terminated,failed,all" brief:"Default: the live ones." jsonschema:"Only sandboxes in this state. Default: the live ones."`
	Metadata map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" brief:"Only with these labels." jsonschema:"Only sandboxes that have all these labels. Default: any."`
	Page
}

// InSandbox addresses a sandbox.
type InSandbox struct {
	SandboxID string `json:"sandbox_id" arg:"required" max:"64" brief:"Its id or name." jsonschema:"The sandbox, by its id or its name."`
}

// ExtendSandboxRequest moves the end of a lease.
type ExtendSandboxRequest struct {
	InSandbox
	TimeoutS int `json:"timeout_s" arg:"required" min:"1" max:"86400" brief:"Seconds from now." jsonschema:"Seconds from now at which the lease runs out."`
}

// PauseSandboxRequest pauses a sandbox.
type PauseSandboxRequest struct {
	InSandbox
	Keep Keep `json:"keep,omitempty" default:"memory" enum:"memory,files" brief:"memory freezes processes. files ends them, and frees the slot." jsonschema:"memory freezes its processes, or with features.memory_snapshot writes them to disk. files ends them, and frees its slot and memory."`
}

// ResumeSandboxRequest lets a paused sandbox run again.
type ResumeSandboxRequest struct {
	InSandbox
	TimeoutS int `json:"timeout_s,omitempty" arg:"inherited" default:"300" min:"1" max:"86400" brief:"The new lease, in seconds." jsonschema:"Seconds from now at which the lease runs out."`
}

// ForkRequest starts copies of a sandbox.
type ForkRequest struct {
	InSandbox
	Count    int  `json:"count,omitempty" default:"1" min:"1" max:"20" jsonschema:"How many."`
	TimeoutS int  `json:"timeout_s,omitempty" arg:"inherited" default:"300" min:"1" max:"86400" brief:"Their lease, in seconds." jsonschema:"Length of their leases in seconds."`
	Memory   bool `json:"memory,omitempty" default:"false" brief:"Processes too; needs gvisor." jsonschema:"Have each carry on with the sandbox's processes and their memory. It needs features.memory_snapshot."`
}

// Forks are the copies that were asked for. Each starts or fails by itself.
type Forks struct {
	Sandboxes []Sandbox `json:"sandboxes" jsonschema:"Those that have started."`
	Errors    []Error   `json:"errors" jsonschema:"Why each of the others has not."`
}

// TerminateSandboxesRequest ends sandboxes by their labels.
type TerminateSandboxesRequest struct {
	Metadata map[string]string `json:"metadata" arg:"required" max:"64" entry:"1024" jsonschema:"End the live sandboxes that have all these labels."`
}
