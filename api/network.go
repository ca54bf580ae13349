package api

// Reach says what a new sandbox or job may connect to.
type Reach struct {
	Network *bool `json:"network,omitempty" arg:"inherited" brief:"Allow TCP to the project's allowed hosts." jsonschema:"Let it make TCP connections to the hosts that the project allows, which executor_sandbox lists. It consumes one network.egress. Default: false."`
	Narrowing
}

// A Narrowing keeps one sandbox or job to a part of what its project allows.
type Narrowing struct {
	AllowHosts []string `json:"allow_hosts,omitzero" arg:"empty" max:"1000" entry:"300" brief:"Only these hosts, such as *.name:443." jsonschema:"With network, only these of the project's hosts: each a name, *.name, an address or a CIDR range, with an optional :port. An empty list allows none. Default: all that the project allows."`
	DenyHosts  []string `json:"deny_hosts,omitzero" arg:"empty" max:"1000" entry:"300" brief:"Not these hosts." jsonschema:"With network, not these, unless allow_hosts names them. Default: none."`
}

// SetSandboxNetworkRequest changes what a live sandbox may connect to. A nil list stays as it is.
type SetSandboxNetworkRequest struct {
	InSandbox
	Network bool `json:"network" arg:"required" brief:"On or off." jsonschema:"Whether it can make TCP connections to the hosts that the project allows."`
	Narrowing
	Clear bool `json:"clear,omitempty" default:"false" brief:"Reset the lists that you leave out." jsonschema:"Give the lists that this call leaves out their defaults. Otherwise they stay as they are."`
}

// Blocked lists what the network policy has refused.
type Blocked struct {
	BlockedHosts []string `json:"blocked_hosts,omitempty" jsonschema:"The newest destinations that the network policy refused meanwhile. Only an operator can allow more than the project's allow_hosts."`
}

// Network is a project's network policy.
type Network struct {
	AllowHosts  []string `json:"allow_hosts" max:"1000" entry:"300" jsonschema:"Each a name, *.name, an address or a CIDR range, with an optional :port, or * for every public address. Default: none."`
	PublicPorts bool     `json:"public_ports" default:"false" jsonschema:"Whether the URLs of a sandbox's ports work with no token."`
}

// SetNetworkRequest replaces a project's network policy.
type SetNetworkRequest struct {
	InProject
	Network
}

// UpdateNetworkRequest changes the parts of a project's network policy that it names.
type UpdateNetworkRequest struct {
	InProject
	AllowHosts  []string `json:"allow_hosts,omitzero" arg:"empty" max:"1000" entry:"300" jsonschema:"Each a name, *.name, an address or a CIDR range, with an optional :port, or * for every public address. Default: as it is."`
	PublicPorts *bool    `json:"public_ports,omitempty" jsonschema:"Whether the URLs of a sandbox's ports work with no token. Default: as it is."`
}

// HostRequest addresses one entry of a project's allow_hosts.
type HostRequest struct {
	InProject
	Host string `json:"host" arg:"required" max:"300" jsonschema:"A name, *.name, an address or a CIDR range, with an optional :port, or * for every public address."`
}
