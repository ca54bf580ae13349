package api

import "time"

// SSHProtocol is the Upgrade header of a request for an SSH connection to a sandbox.
const SSHProtocol = "sublet-ssh"

// SSHAccessRequest asks for a way into a sandbox by SSH.
type SSHAccessRequest struct {
	InProject
	PublicKey string `json:"public_key,omitempty" arg:"content" max:"8192" brief:"The key to let in. Default: a new one." jsonschema:"The key to let in, as in a .pub file. Default: a new one."`
	SandboxID string `json:"sandbox_id,omitempty" max:"64" brief:"Default: a new one for each connection." jsonschema:"The sandbox. Default: each connection gets a new one that ends with it, with the jobs' workspace at /work."`
	ExpiresS  int    `json:"expires_s,omitempty" default:"28800" min:"1" max:"86400" brief:"Seconds that it works." jsonschema:"Seconds for which it works."`
}

// SSHAccess is what an SSH client needs to log in.
type SSHAccess struct {
	Host       string    `json:"host" jsonschema:"The host."`
	Port       int       `json:"port" jsonschema:"The port."`
	User       string    `json:"user" jsonschema:"The name to log in with."`
	HostKey    string    `json:"host_key" jsonschema:"The server's public key, for known_hosts."`
	ExpiresAt  time.Time `json:"expires_at" jsonschema:"When it ends, with its connections."`
	PrivateKey string    `json:"private_key,omitempty" jsonschema:"The new key, shown only now."`
}
