package guest

import (
	"maps"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// holders has, on gVisor, the names of the secrets that each command was given. A copy of the sandbox's memory
// counts as a use of those whose commands run, or have left something running.
type holders struct {
	mu sync.Mutex
	// leased are those that every new command gets.
	leased []string
	names  map[*process][]string
	// tidyAt is how many there may be before those of ended commands are dropped.
	tidyAt int
}

func withSecretsOf(env guestapi.Env, names ...string) []string {
	for _, secret := range env.Secrets {
		if len(secret.Variables) > 0 { // or else it is only masked
			names = append(names, secret.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (h *holders) addLeased(env guestapi.Env) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leased = withSecretsOf(env, h.leased...)
}

func (h *holders) forgetLeased() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leased = nil
}

func (h *holders) note(holder *process, env guestapi.Env) {
	if !onGVisor {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	names := withSecretsOf(env, slices.Concat(h.leased, h.names[holder])...)
	if len(names) == 0 {
		return
	} else if h.names == nil {
		h.names = map[*process][]string{}
	}
	h.names[holder] = names
	if len(h.names) > h.tidyAt {
		h.dropEnded()
	}
}

// dropEnded needs mu.
func (h *holders) dropEnded() {
	tags := map[tag]bool{}
	for _, p := range readProcesses() {
		tags[readTag(p.pid)] = true
	}
	maps.DeleteFunc(h.names, func(p *process, _ []string) bool { return p.gone.Load() && !tags[p.command.tag] })
	const slack = 32
	h.tidyAt = 2*len(h.names) + slack
}

// held returns the names of the secrets that processes have.
func (h *holders) held() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropEnded()
	return withSecretsOf(guestapi.Env{}, slices.Concat(slices.Collect(maps.Values(h.names))...)...)
}
