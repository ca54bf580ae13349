package api

import "time"

// ProjectSecretService is the first part of the name of each [ProjectSecret] in the vault.
const ProjectSecretService = "e2b"

// A ProjectSecret is what a project's token can be told of a secret of [ProjectSecretService].
type ProjectSecret struct {
	SecretID     string            `json:"secret_id" jsonschema:"Its id."`
	Name         string            `json:"name" jsonschema:"Its name. In the vault it is e2b/NAME."`
	Version      int               `json:"version" jsonschema:"How many values it has had."`
	Metadata     map[string]string `json:"metadata" jsonschema:"Its labels."`
	ProjectOwned bool              `json:"project_owned" jsonschema:"Whether the project's tokens can replace and delete it. Otherwise it is the operator's."`
	CreatedAt    time.Time         `json:"created_at" jsonschema:"When it was first stored."`
	UpdatedAt    time.Time         `json:"updated_at" jsonschema:"When its value was set."`
}

// InProjectSecret addresses a [ProjectSecret].
type InProjectSecret struct {
	Secret string `json:"secret" arg:"required" max:"128" jsonschema:"The secret's id or name."`
}

// SecretContent is a value for a [ProjectSecret], and its labels.
type SecretContent struct {
	Value    string            `json:"value" arg:"required,content" max:"65536" jsonschema:"The value: one line of text, of up to 64 KiB."`
	Metadata map[string]string `json:"metadata,omitempty" max:"32" entry:"1152" jsonschema:"Labels, of 8 KiB in all. They are not secret. Default: as before, and none for a new secret."`
}

// CreateProjectSecretRequest stores a new secret for header rules.
type CreateProjectSecretRequest struct {
	Name string `json:"name" arg:"required" max:"128" jsonschema:"Letters, digits, _, . and -, not starting with sec_. Case is ignored."`
	SecretContent
}

// UpdateProjectSecretRequest gives a secret that the project owns a new value.
type UpdateProjectSecretRequest struct {
	InProjectSecret
	SecretContent
	ClearMetadata bool `json:"clear_metadata,omitempty" default:"false" jsonschema:"Drop the labels, if metadata is left out."`
}
