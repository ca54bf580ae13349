package api

import "time"

// The schemes of a reference to a secret, which service/key follows.
const (
	// VaultScheme asks for its value or, if it has hosts, a placeholder.
	VaultScheme = "vault://"
	// AgentScheme asks for the socket of an SSH agent that signs with it.
	AgentScheme = "vault-agent://"
)

// MaxSecretBytes bounds a secret's value.
const MaxSecretBytes = 64 << 10

// A Secret is what can be told of a value in the vault.
type Secret struct {
	Service string `json:"service" jsonschema:"The first part of its name."`
	Key     string `json:"key" jsonschema:"The second part of its name."`
	Ref     string `json:"ref" jsonschema:"What stands for it in env."`
	Masked  bool   `json:"masked" jsonschema:"Whether it is masked in output. A value of under 4 bytes is not, and can be stored only with hosts."`
	Confinement
	UpdatedAt time.Time `json:"updated_at" jsonschema:"When its value was set."`
}

// A Confinement keeps a secret's value out of sandboxes. With none of its fields set, they get the value.
type Confinement struct {
	Hosts   []string `json:"hosts,omitzero" arg:"empty" max:"64" entry:"300" jsonschema:"Sandboxes get only a placeholder, which becomes the value in the headers of HTTPS requests to these hosts: each a name, *.name or an address, with an optional :port. Default: as before, and none for a new secret."`
	Sealed  bool     `json:"sealed,omitempty" jsonschema:"It is an SSH key that sandboxes can use only through vault-agent://. Default: as before, and false for a new secret."`
	SSHOnly bool     `json:"ssh_only,omitempty" jsonschema:"It is an SSH key that serves only executor_ssh_run, and that no sandbox can use. A secret that an SSH host names becomes so unless it is sealed, and stays so after the host is deleted. Default: as before."`
	// InURL is a pointer so that a request can turn it off. In a result it is nil or true.
	InURL        *bool `json:"in_url,omitempty" jsonschema:"With hosts, the placeholder also becomes the value in the path and the query. Default: false if hosts is passed, and otherwise as before."`
	ProjectOwned bool  `json:"project_owned,omitempty" jsonschema:"It serves only header rules, for any host, and the project's tokens can replace and delete it. Its service must be e2b. Default: as before."`
}

// InSecret addresses a secret.
type InSecret struct {
	InProject
	Service string `json:"service" arg:"required" max:"64" jsonschema:"The first part of the secret's name, such as github."`
	Key     string `json:"key" arg:"required" max:"128" jsonschema:"The second part of the secret's name, such as token."`
}

// Name returns service/key.
func (s InSecret) Name() string { return s.Service + "/" + s.Key }

// SetSecretRequest stores a secret. With Plain or one field of Confinement, that replaces the secret's confinement.
// With none, the secret keeps the one that it has.
type SetSecretRequest struct {
	InSecret
	Value    string `json:"value" arg:"required,content" max:"87384" jsonschema:"The value, of up to 64 KiB. It is kept byte for byte."`
	Encoding string `json:"encoding,omitempty" default:"utf-8" enum:"utf-8,base64" jsonschema:"The encoding of value."`
	Confinement
	Plain bool `json:"plain,omitempty" default:"false" jsonschema:"Give sandboxes the value itself, even if the secret had hosts, sealed, ssh_only or project_owned. Pass at most one of these five."`
}

// ImportSecretsRequest stores several secrets of one service.
type ImportSecretsRequest struct {
	InProject
	Service string            `json:"service" arg:"required" max:"64" jsonschema:"The first part of the secrets' names, such as app."`
	Env     map[string]string `json:"env" arg:"required" max:"1000" entry:"65664" jsonschema:"The values, of up to 64 KiB each, by the second part of their names."`
}

// ImportedSecrets reports an import.
type ImportedSecrets struct {
	Data    []Secret `json:"data" jsonschema:"The secrets that were stored, by name."`
	Skipped []string `json:"skipped" jsonschema:"The names in env whose values are too short to be masked, and were not stored."`
}

// RotatedKey reports a change of the master key.
type RotatedKey struct {
	Secrets    int    `json:"secrets" jsonschema:"Secrets that were encrypted again."`
	OldKeyFile string `json:"old_key_file" jsonschema:"Where the old key is on the server. Only earlier backups need it."`
}

// ForgottenMasks reports what was forgotten of a secret.
type ForgottenMasks struct {
	Values int `json:"values" jsonschema:"How many earlier values are no longer masked."`
}
