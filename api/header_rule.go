package api

import (
	"maps"
	"slices"
	"strings"
)

// HiddenHeaderValue is shown in the place of a rule's value. Passed back, it keeps the value that the rule has.
const HiddenHeaderValue = "[masked:rule]"

// A HeaderRule sets headers on a sandbox's HTTPS requests to a host. The sandbox never has their values.
type HeaderRule struct {
	Host    string            `json:"host" arg:"required" max:"300" brief:"A name or *.name." jsonschema:"A name, *.name or an address, with an optional :port. Of the rules that match a request, only the most exact applies."`
	Headers map[string]string `json:"headers,omitempty" max:"32" entry:"16384" brief:"A value may hold ${vault://service/key}." jsonschema:"Values by name. A value can hold secrets, each as ${vault://service/key}. Default: none."`
}

// String leaves out the values, so that a rule is safe to log.
func (r HeaderRule) String() string {
	return r.Host + "=" + strings.Join(slices.Sorted(maps.Keys(r.Headers)), ",")
}

// Egress is all that decides where a sandbox can connect, and what is added to its requests.
type Egress struct {
	Network bool `json:"network" arg:"required" jsonschema:"Whether it can make TCP connections to the hosts that the project allows."`
	Narrowing
	HeaderRules []HeaderRule `json:"header_rules,omitempty" max:"100" jsonschema:"Headers to set on HTTPS requests, of 256 KiB in all. A rule allows no host. A reply shows a value as [masked:rule] unless it only names secrets, and that mark keeps the present value. Default: none."`
}

// SetEgressRequest replaces a sandbox's [Egress].
type SetEgressRequest struct {
	InSandbox
	Egress
}
