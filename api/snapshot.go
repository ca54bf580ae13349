package api

import "time"

// A Snapshot is a copy of a sandbox's files and env, to start others from or to roll back to.
type Snapshot struct {
	SnapshotID string    `json:"snapshot_id" jsonschema:"Pass this to rent_rollback_sandbox, rent_create_sandbox or executor_run."`
	Name       string    `json:"name,omitempty" jsonschema:"The name given at creation."`
	SizeBytes  int64     `json:"size_bytes" jsonschema:"Disk that it takes, beyond its image and the earlier snapshots that it lies on."`
	SandboxID  string    `json:"sandbox_id" jsonschema:"The sandbox that it was taken of."`
	Workspace  string    `json:"workspace,omitempty" jsonschema:"The workspace that it has a copy of."`
	Image      string    `json:"image" jsonschema:"The image beneath it."`
	Isolation  Isolation `json:"isolation" jsonschema:"That of its sandbox."`
	Memory     bool      `json:"memory,omitempty" jsonschema:"Whether it has processes too."`
	CreatedBy  string    `json:"created_by" jsonschema:"The id of the token that created it."`
	CreatedAt  time.Time `json:"created_at" jsonschema:"When it was taken."`
}

// SnapshotRequest copies a sandbox's files.
type SnapshotRequest struct {
	InSandbox
	Name   string `json:"name,omitempty" max:"128" brief:"Can stand in for snapshot_id." jsonschema:"A name that can stand in for snapshot_id. Of several with one name, it means the newest. Default: none."`
	Memory bool   `json:"memory,omitempty" default:"false" brief:"Processes too; needs gvisor." jsonschema:"Save its processes and their memory too. It needs features.memory_snapshot."`
	Repeatable
}

// RollbackRequest takes a sandbox back to a snapshot.
type RollbackRequest struct {
	InSandbox
	SnapshotID string `json:"snapshot_id" arg:"required" max:"128" brief:"Its id or name." jsonschema:"The snapshot, by its id or its name."`
	Repeatable
}

// RolledBack is the result of a rollback.
type RolledBack struct {
	SandboxID  string `json:"sandbox_id" jsonschema:"The same as before."`
	SnapshotID string `json:"snapshot_id" jsonschema:"A new snapshot of the sandbox as it was just before. Roll back to it to undo this."`
	Note       string `json:"note,omitempty" jsonschema:"Which processes did not survive, and what the rollback cannot take back."`
}

// ListSnapshotsRequest finds a project's snapshots.
type ListSnapshotsRequest struct {
	InProject
	SandboxID string `json:"sandbox_id,omitempty" max:"64" jsonschema:"Only those of this sandbox. Default: any."`
	Name      string `json:"name,omitempty" max:"128" jsonschema:"Only those of this name or id. Default: any."`
	Page
}

// InSnapshot addresses a snapshot.
type InSnapshot struct {
	InProject
	SnapshotID string `json:"snapshot_id" arg:"required" max:"128" jsonschema:"The snapshot, by its id or its name."`
}
