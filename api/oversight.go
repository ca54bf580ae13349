package api

// An Inspection is a sandbox as an onlooker sees it.
type Inspection struct {
	Sandbox
	Samples []Sample `json:"samples" jsonschema:"What it has used lately, oldest first. Empty once it has ended."`
}

// InspectSandboxesRequest finds a project's sandboxes.
type InspectSandboxesRequest struct {
	InProject
	ListSandboxesRequest
}

// InProjectSandbox addresses a sandbox of a given project.
type InProjectSandbox struct {
	InProject
	InSandbox
}

// InspectProcessesRequest lists the processes in a project's sandbox.
type InspectProcessesRequest struct {
	InProject
	ListProcessesRequest
}

// InProjectProcess addresses a process of a given project.
type InProjectProcess struct {
	InProject
	InProcess
}

// InspectOutputRequest reads the output of a project's process.
type InspectOutputRequest struct {
	InProjectProcess
	OutputQuery
}
