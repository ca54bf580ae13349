package api

// AtWorkspacePath addresses a file or folder of a workspace that the server keeps.
type AtWorkspacePath struct {
	InWorkspace
	WorkspaceID string `json:"workspace_id,omitempty" max:"64" jsonschema:"The id that the workspace must have, which keeps the call from a later one of the same name. Default: any."`
	Path        string `json:"path" arg:"required" max:"4096" jsonschema:"A path from the workspace's top, which is /. Only links that are relative and stay in the workspace are followed."`
}

// FileAccess is the owner, the group and the permissions to give a file or folder.
type FileAccess struct {
	UID  *int   `json:"uid,omitempty" min:"0" max:"65535" jsonschema:"Its owner, as sandboxes see it. Default: unchanged, or 1000 for a new one."`
	GID  *int   `json:"gid,omitempty" min:"0" max:"65535" jsonschema:"Its group, likewise. Default: unchanged, or 1000 for a new one."`
	Mode string `json:"mode,omitempty" max:"8" jsonschema:"Permissions as octal text. Default: unchanged, or 0644 for a new file and 0755 for a new folder."`
}

// ListWorkspaceFolderRequest lists a folder of a workspace.
type ListWorkspaceFolderRequest struct {
	AtWorkspacePath
	Depth int `json:"depth,omitempty" default:"1" min:"1" max:"512" jsonschema:"How many levels to list."`
}

// DownloadWorkspaceFileRequest gets a whole file of a workspace as the body of the reply.
type DownloadWorkspaceFileRequest struct {
	AtWorkspacePath
	Mask bool `json:"mask,omitempty" default:"false" jsonschema:"Replace the secrets that were used in the workspace by their marks, unless the file is binary: has a NUL in its first 8 KiB."`
}

// UploadWorkspaceFileRequest writes a file of a workspace from the body of the request.
type UploadWorkspaceFileRequest struct {
	AtWorkspacePath
	FileAccess
	OnlyNew bool `json:"only_new,omitempty" default:"false" jsonschema:"Refuse to replace a file."`
}

// MakeWorkspaceFolderRequest makes a folder in a workspace.
type MakeWorkspaceFolderRequest struct {
	AtWorkspacePath
	FileAccess
	Parents bool `json:"parents,omitempty" default:"false" jsonschema:"As for mkdir -p: make its parents too, and leave it as it is if it exists."`
}

// SetWorkspaceFileAccessRequest changes who may use a file or folder of a workspace.
type SetWorkspaceFileAccessRequest struct {
	AtWorkspacePath
	FileAccess
}
