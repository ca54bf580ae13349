package api

import "time"

// InPort addresses a port of a sandbox.
type InPort struct {
	InSandbox
	Port int `json:"port" arg:"required" min:"1" max:"65535" brief:"The TCP port." jsonschema:"The TCP port that a program in the sandbox listens on."`
}

// PortURLRequest asks for a link to a port.
type PortURLRequest struct {
	InPort
	ExpiresS int `json:"expires_s,omitempty" default:"3600" min:"1" max:"86400" brief:"Seconds that it works." jsonschema:"Seconds for which the link works."`
}

// How a request to a port's URL shows its token.
const (
	PortTokenParameter = "sublet_token"
	PortTokenHeader    = "Sublet-Port-Token"
)

// TunnelProtocol is the Upgrade header of a request for a plain connection to a port.
const TunnelProtocol = "sublet-tcp"

// A PortURL is a link to a web server in a sandbox.
type PortURL struct {
	URL       string     `json:"url" jsonschema:"Open it in a browser, or fetch it. For another page, change the path and keep the query."`
	Port      int        `json:"port" jsonschema:"The port in the sandbox."`
	Token     string     `json:"token,omitempty" jsonschema:"The token in url, which also works as the header Sublet-Port-Token. Absent if the project's ports are public."`
	ExpiresAt *time.Time `json:"expires_at,omitempty" jsonschema:"When the token stops working."`
}

// PortSettings say how visitors reach the web servers in one sandbox.
type PortSettings struct {
	Private    bool     `json:"private,omitempty" jsonschema:"Need a token even where the project has public_ports. Default: false."`
	Host       string   `json:"host,omitempty" arg:"empty" max:"255" jsonschema:"The Host header that the servers get, in which ${PORT} is their port. Default: the visitor's."`
	HTTPSPorts []string `json:"https_ports,omitempty" arg:"empty" max:"128" entry:"5" jsonschema:"The ports whose servers speak TLS. Their certificates are not checked. Default: none."`
}

// SetPortsRequest changes the port settings that it names. A zero value is not sent, so Clear is the way to one.
type SetPortsRequest struct {
	InSandbox
	PortSettings
	Clear bool `json:"clear,omitempty" default:"false" jsonschema:"Give the settings that this call leaves out their defaults. Otherwise they stay as they are."`
}
