package project

import (
	"regexp"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Policy is a project as the operator has set it up. It is replaced, never changed.
type Policy struct {
	store.Project
	Grants Grants
	// Hosts is its allow_hosts, parsed.
	Hosts    egress.List
	SSHHosts []store.SSHHost
}

// SSHHost returns one of the project's SSH hosts, or else a refusal.
func (p *Policy) SSHHost(ref string) (api.SSHHost, error) {
	for _, host := range p.SSHHosts {
		if host.HostRef == ref {
			return host.SSHHost, nil
		}
	}
	return api.SSHHost{}, api.Errorf(api.NotFound, `the project has no SSH host with that host_ref; `+
		`executor_sandbox lists its ssh_hosts. An operator can declare one with "sublet ssh-host set"`)
}

// NameRule says what [ValidName] takes.
const NameRule = `up to 64 letters, digits, ".", "_" and "-", and starts with a letter or digit`

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// ValidName reports whether a workspace, an SSH host or a recipe can have a name.
func ValidName(name string) bool { return len(name) <= 64 && validName.MatchString(name) }
