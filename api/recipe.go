package api

// A Recipe is a call that does a common task.
type Recipe struct {
	Name        string          `json:"name" jsonschema:"Its name."`
	Description string          `json:"description" jsonschema:"What it does."`
	Needs       []GrantName     `json:"needs" jsonschema:"The grants that it takes."`
	Missing     []string        `json:"missing,omitempty" jsonschema:"What the project lacks for it, each with the command by which an operator adds that. Until then its arguments are only an example."`
	Arguments   RecipeArguments `json:"arguments" jsonschema:"Pass these to executor_run. The command, as cmd, and env work in rent_exec too, if the sandbox has the network that they need."`
}

// RecipeArguments are the arguments of a [Recipe].
type RecipeArguments struct {
	ProjectID string            `json:"project_id" jsonschema:"The project."`
	Command   string            `json:"command" jsonschema:"The script."`
	Env       map[string]string `json:"env,omitempty" jsonschema:"Its variables."`
	Network   bool              `json:"network,omitempty" jsonschema:"Whether it needs the network."`
	Timeout   int               `json:"timeout,omitempty" jsonschema:"Seconds after which it is killed."`
	Wait      int               `json:"wait" jsonschema:"Seconds to wait for it."`
}

// InRecipe addresses one of an operator's recipes.
type InRecipe struct {
	InProject
	Name string `json:"name" arg:"required" max:"64" jsonschema:"The recipe."`
}

// SetRecipeRequest stores a recipe.
type SetRecipeRequest struct {
	InRecipe
	Description string            `json:"description" arg:"required" max:"1024" jsonschema:"What it does, for the agent that chooses it."`
	Command     string            `json:"command" arg:"required" max:"16384" jsonschema:"The script to run in /work."`
	Env         map[string]string `json:"env,omitempty" max:"64" entry:"4096" jsonschema:"Its variables, which agents can read: give a secret as a reference. Default: none."`
	Network     bool              `json:"network,omitempty" default:"false" jsonschema:"Whether it needs the network."`
	Timeout     int               `json:"timeout,omitempty" min:"1" max:"86400" jsonschema:"Seconds after which it is killed. Default: as for any job."`
}
