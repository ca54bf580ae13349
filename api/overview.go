package api

// OverviewRequest asks for an [Overview].
type OverviewRequest struct {
	InProject
	ResultOffset int64 `json:"result_offset,omitempty" default:"0" min:"0" brief:"Has no effect." jsonschema:"A byte offset, for callers that page through long answers. It has no effect, since the answer always comes whole."`
}

// An Overview is what an agent needs to know for a right first call.
type Overview struct {
	ProjectID       string              `json:"project_id" jsonschema:"The project."`
	Grants          []Grant             `json:"grants" jsonschema:"What the project may do, and what is left of each. A sandbox takes one sandbox.rent, a job one executor.run, either with network one network.egress, and each secret in a call one secrets.use."`
	Secrets         []string            `json:"secrets" jsonschema:"The secrets that it may use, as references. Pass one as the whole value of an env variable. A vault-agent:// one goes in SSH_AUTH_SOCK."`
	SecretHosts     map[string][]string `json:"secret_hosts,omitempty" jsonschema:"By reference, the secrets that work only in the headers of HTTPS requests, and the hosts that they work for."`
	UnmaskedSecrets []string            `json:"unmasked_secrets,omitempty" jsonschema:"Those of secrets whose values are too short to be masked, and show in output. Do not print them."`
	SSHOnlySecrets  []string            `json:"ssh_only_secrets,omitempty" jsonschema:"The names of the keys that serve only executor_ssh_run, and cannot be passed in env."`
	SSHHosts        []SSHHost           `json:"ssh_hosts" jsonschema:"The hosts for executor_ssh_run."`
	Workspaces      []string            `json:"workspaces" jsonschema:"The names of its newest workspaces."`
	Snapshots       []Snapshot          `json:"snapshots" jsonschema:"Its newest snapshots."`
	Images          []string            `json:"images,omitempty" jsonschema:"The names of the newest images that it has built, to pass as image."`
	AllowImages     []string            `json:"allow_images,omitzero" jsonschema:"The only images that it may use, or build its own from. Absent if it is not kept to a list."`
	Network         bool                `json:"network" jsonschema:"Whether a sandbox or a job can ask for network."`
	AllowHosts      []string            `json:"allow_hosts" jsonschema:"The hosts that network reaches. * is every public address."`
	Tools           []string            `json:"tools" jsonschema:"Well-known programs that are on a sandbox's PATH."`
	Features        Features            `json:"features" jsonschema:"What a sandbox can do here."`
	Defaults        Defaults            `json:"defaults" jsonschema:"What calls get when they are silent."`
	Limits          Room                `json:"limits" jsonschema:"What it may have at once, and has now."`
	Jobs            []JobSummary        `json:"jobs" jsonschema:"Its newest jobs."`
	Recipes         []Recipe            `json:"recipes" jsonschema:"Calls for common tasks, with its secrets and hosts filled in."`
}

// Room is a project's limits, and how much of them is taken.
type Room struct {
	MaxSandboxes  int       `json:"max_sandboxes" jsonschema:"Live sandboxes that it may have."`
	Sandboxes     int       `json:"sandboxes" jsonschema:"Live sandboxes that it has."`
	MaxJobs       int       `json:"max_jobs" jsonschema:"Jobs that it may run at once. More queue."`
	RunningJobs   int       `json:"running_jobs" jsonschema:"Jobs that run."`
	QueuedJobs    int       `json:"queued_jobs" jsonschema:"Jobs that wait."`
	LogCapBytes   int64     `json:"log_cap_bytes" jsonschema:"Output that is kept for each command."`
	Default       Resources `json:"default" jsonschema:"What a sandbox or a job gets when the call is silent."`
	Ceiling       Resources `json:"ceiling" jsonschema:"The most that a call may ask for."`
	Enforced      []Limit   `json:"enforced" jsonschema:"Which of those this server enforces. Asking for another is refused."`
	MinIsolation  Isolation `json:"min_isolation,omitempty" jsonschema:"The weakest isolation that a call may ask for."`
	WorkspaceMB   int       `json:"workspace_mb" jsonschema:"The most that each workspace may hold, in MiB."`
	MaxSnapshotMB int       `json:"max_snapshot_mb" jsonschema:"The most that its images, build cache, snapshots and kept sandboxes may take together, in MiB."`
	SnapshotBytes int64     `json:"snapshot_bytes" jsonschema:"What they take."`
}
