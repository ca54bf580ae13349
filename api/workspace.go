package api

import "time"

// A Workspace is a named folder that jobs and sandboxes see at /work.
type Workspace struct {
	Name      string    `json:"name" jsonschema:"Its name within the project."`
	InUse     bool      `json:"in_use" jsonschema:"Whether a sandbox, a job or a copy has it now."`
	CreatedAt time.Time `json:"created_at" jsonschema:"When it was made."`
}

// InWorkspace addresses a workspace.
type InWorkspace struct {
	InProject
	Name string `json:"name" arg:"required" max:"64" jsonschema:"The workspace."`
}

// WorkspaceArchiveRequest copies files to or from a workspace.
type WorkspaceArchiveRequest struct {
	InWorkspace
	Path string `json:"path,omitempty" default:"." max:"4096" jsonschema:"A path within the workspace."`
}
