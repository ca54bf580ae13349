package api

import "time"

// A Workspace is a named folder that jobs and sandboxes see at /work.
type Workspace struct {
	Name string `json:"name" jsonschema:"Its name within the project."`
	HostFolder
	InUse     bool      `json:"in_use" jsonschema:"Whether a sandbox, a job or a copy has it now."`
	CreatedAt time.Time `json:"created_at" jsonschema:"When it was made."`
}

// InWorkspace addresses a workspace.
type InWorkspace struct {
	InProject
	Name string `json:"name" arg:"required" max:"64" jsonschema:"The workspace."`
}

// A HostFolder makes a workspace of a folder of the server's machine.
type HostFolder struct {
	Path        string `json:"path,omitempty" max:"4096" jsonschema:"The absolute path of a folder of the server's machine, which only the admin may name. Default: the server keeps the files."`
	ReadOnly    bool   `json:"read_only,omitempty" jsonschema:"Whether sandboxes can only read that folder. Default: false."`
	WritableGit bool   `json:"writable_git,omitempty" jsonschema:"Whether they can change its .git/hooks and .git/config, and so run programs on the machine at its next use of git. Default: false."`
	Temporary   bool   `json:"temporary,omitempty" jsonschema:"Whether the workspace is removed, though never that folder, after its first use, or if no call names it for 5 minutes before that. Default: false."`
}

// CreateWorkspaceRequest makes a workspace.
type CreateWorkspaceRequest struct {
	InWorkspace
	HostFolder
}

// WorkspaceArchiveRequest copies files to or from a workspace.
type WorkspaceArchiveRequest struct {
	InWorkspace
	Path string `json:"path,omitempty" default:"." max:"4096" jsonschema:"A path within the workspace."`
}

// DownloadWorkspaceRequest gets a workspace, or a folder, file or link in it, as a tar archive.
type DownloadWorkspaceRequest struct {
	WorkspaceArchiveRequest
	LinkChoice
}
