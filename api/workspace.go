package api

import "time"

// A Workspace is a named folder that jobs and sandboxes see at /work.
type Workspace struct {
	WorkspaceID string `json:"workspace_id" jsonschema:"Its id, which a later workspace of the same name does not have."`
	Name        string `json:"name" jsonschema:"Its name within the project."`
	HostFolder
	Hiding
	Credentials bool      `json:"credentials,omitempty" jsonschema:"Whether it holds logins, and so is in no snapshot and no backup."`
	Hidden      []string  `json:"hidden,omitempty" jsonschema:"The first 1,000 paths of the folder that are left out. Only the call that makes the workspace says so."`
	InUse       bool      `json:"in_use" jsonschema:"Whether a sandbox, a job or a copy has it now."`
	CreatedAt   time.Time `json:"created_at" jsonschema:"When it was made."`
}

// InWorkspace addresses a workspace.
type InWorkspace struct {
	InProject
	Name string `json:"name" arg:"required" max:"64" jsonschema:"The workspace."`
}

// A HostFolder makes a workspace of a folder of the server's machine: a draft of it, or the folder itself.
type HostFolder struct {
	Path            string `json:"path,omitempty" max:"4096" jsonschema:"The absolute path of a folder of the server's machine, which only the admin may name. The workspace is a draft: a private copy, whose changes reach the folder only by an apply. Default: the workspace starts empty."`
	Live            bool   `json:"live,omitempty" jsonschema:"Whether sandboxes work on that folder itself, with no draft. Default: false."`
	NoFollow        bool   `json:"no_follow,omitempty" jsonschema:"Whether the draft gets the folder's later changes only by a sync. Default: false, so they come in by themselves."`
	ReadOnly        bool   `json:"read_only,omitempty" jsonschema:"Whether sandboxes can only read the workspace. A folder is then shown live, at its own path, if it has nothing to hide or is too large to copy. Default: false."`
	WritableGit     bool   `json:"writable_git,omitempty" jsonschema:"Whether they can change the .git of a live folder, and so run programs on the machine at its next use of git. Default: false."`
	HideCredentials bool   `json:"hide_credentials,omitempty" jsonschema:"Whether a live folder that can be written hides the files that usually hold credentials, as all others do. Default: false."`
	Temporary       bool   `json:"temporary,omitempty" jsonschema:"Whether the workspace is removed after its first use, or if no call names it for 5 minutes before that. The folder never is, nor a draft with unapplied work. Default: false."`
}

// Hiding says what a sandbox does not see of a folder of the host. Its patterns are as in .gitignore.
type Hiding struct {
	Hide []string `json:"hide,omitempty" max:"1000" entry:"4096" jsonschema:"Patterns, as in .gitignore, of paths to leave out, beside those in the folder's .subletignore and the untracked files that usually hold credentials. Default: none."`
	Show []string `json:"show,omitempty" max:"1000" entry:"4096" jsonschema:"Patterns of paths that stay in all the same. Default: none."`
}

// CreateWorkspaceRequest makes a workspace.
type CreateWorkspaceRequest struct {
	InWorkspace
	HostFolder
	Hiding
	GitUser
	Credentials bool `json:"credentials,omitempty" default:"false" jsonschema:"Mark the workspace, for good, as one that holds logins: it is in no snapshot and no backup. Not with path."`
	OnlyNew     bool `json:"only_new,omitempty" default:"false" jsonschema:"Refuse a name that is taken. Not with path."`
}

// DeleteWorkspaceRequest deletes a workspace.
type DeleteWorkspaceRequest struct {
	InWorkspace
	Force bool `json:"force,omitempty" default:"false" jsonschema:"Delete a draft even if it has unapplied work."`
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
