package api

// An Overview is what an agent needs to know for a right first call.
type Overview struct {
	ProjectID  string       `json:"project_id" jsonschema:"The project."`
	Grants     []Grant      `json:"grants" jsonschema:"What the project may do, and what is left of each. A sandbox takes one sandbox.rent, a job one executor.run, and each secret in a call one secrets.use."`
	Secrets    []string     `json:"secrets" jsonschema:"The secrets that it may use, as references. Pass one as the whole value of an env variable."`
	Workspaces []string     `json:"workspaces" jsonschema:"The names of its newest workspaces."`
	Network    bool         `json:"network" jsonschema:"Whether sandboxes can reach anything beyond their own loopback."`
	AllowHosts []string     `json:"allow_hosts" jsonschema:"The hosts that its policy allows, where there is a network."`
	Tools      []string     `json:"tools" jsonschema:"Well-known programs that are on a sandbox's PATH."`
	Features   Features     `json:"features" jsonschema:"What this server can offer inside a sandbox."`
	Defaults   Defaults     `json:"defaults" jsonschema:"What calls get when they are silent."`
	Limits     Room         `json:"limits" jsonschema:"What it may have at once, and has now."`
	Jobs       []JobSummary `json:"jobs" jsonschema:"Its newest jobs."`
	Recipes    []Recipe     `json:"recipes" jsonschema:"Calls that work as they stand."`
}

// Room is a project's limits, and how much of them is taken.
type Room struct {
	MaxSandboxes int   `json:"max_sandboxes" jsonschema:"Live sandboxes that it may have."`
	Sandboxes    int   `json:"sandboxes" jsonschema:"Live sandboxes that it has."`
	MaxJobs      int   `json:"max_jobs" jsonschema:"Jobs that it may run at once. More queue."`
	RunningJobs  int   `json:"running_jobs" jsonschema:"Jobs that run."`
	QueuedJobs   int   `json:"queued_jobs" jsonschema:"Jobs that wait."`
	LogCapBytes  int64 `json:"log_cap_bytes" jsonschema:"Output that is kept for each command."`
}

// A Recipe is a call that does a common task.
type Recipe struct {
	Name        string          `json:"name" jsonschema:"Its name."`
	Description string          `json:"description" jsonschema:"What it does."`
	Needs       []GrantName     `json:"needs" jsonschema:"The grants that it takes."`
	Arguments   RecipeArguments `json:"arguments" jsonschema:"Pass these to executor_run. The command and env work in rent_exec too."`
}

// RecipeArguments are the arguments of a [Recipe].
type RecipeArguments struct {
	ProjectID string            `json:"project_id" jsonschema:"The project."`
	Command   string            `json:"command" jsonschema:"The script."`
	Env       map[string]string `json:"env,omitempty" jsonschema:"Its variables."`
	Wait      int               `json:"wait" jsonschema:"Seconds to wait for it."`
}
