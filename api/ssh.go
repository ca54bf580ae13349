package api

import "time"

// An SSHHost is a machine on which a project may run commands.
type SSHHost struct {
	HostRef   string    `json:"host_ref" jsonschema:"Its name within the project, to pass to executor_ssh_run."`
	Address   string    `json:"address" jsonschema:"Its host and port."`
	User      string    `json:"user" jsonschema:"The account that commands run as."`
	HostKey   string    `json:"host_key,omitempty" jsonschema:"The public keys of which it must prove one, a line each."`
	Secret    string    `json:"secret,omitempty" jsonschema:"The name of the secret that holds the private key."`
	UpdatedAt time.Time `json:"updated_at,omitzero" jsonschema:"When it was declared."`
}

// InSSHHost addresses an SSH host.
type InSSHHost struct {
	InProject
	HostRef string `json:"host_ref" arg:"required" max:"64" brief:"The host." jsonschema:"The host, by the name under which it is declared in the project."`
}

// SetSSHHostRequest declares an SSH host.
type SetSSHHostRequest struct {
	InSSHHost
	Address string `json:"address" arg:"required" max:"300" jsonschema:"A name or an address, with an optional :port."`
	User    string `json:"user" arg:"required" max:"128" jsonschema:"The account to log in to."`
	HostKey string `json:"host_key" arg:"required,content" max:"4194304" jsonschema:"The host's public key, as in its .pub file, or the text of ssh-keyscan or of a known_hosts file, of which only the lines for address count."`
	Secret  string `json:"secret" arg:"required" max:"256" jsonschema:"The secret that holds the private key, as service/key."`
}

// SSHRunRequest starts a job on an SSH host.
type SSHRunRequest struct {
	InSSHHost
	Command  string            `json:"command" arg:"required" max:"30000" brief:"A shell script." jsonschema:"A script for the login shell of the host's user, with no terminal and stdin at end-of-file."`
	Timeout  int               `json:"timeout,omitempty" default:"600" min:"1" max:"86400" brief:"Seconds until it is killed." jsonschema:"Seconds of running after which the job is killed."`
	Metadata map[string]string `json:"metadata,omitempty" max:"64" entry:"1024" brief:"Labels." jsonschema:"Labels by which to find the job later. Default: none."`
	JobView
	Repeatable
}
