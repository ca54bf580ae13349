package guest

import (
	"maps"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// wholeSandbox stands for a command's tag where every later command gets a secret.
const wholeSandbox tag = 0

// holders has, on gVisor, the names of the secrets that each command was given. A copy of the sandbox's memory
// counts as a use of those whose commands still have a process.
type holders struct {
	mu    sync.Mutex
	names map[tag][]string
	// tidyAt is how many there may be before those of ended commands are dropped.
	tidyAt int
}

func (h *holders) note(holder tag, env guestapi.Env) {
	if !onGVisor || len(env.Secrets) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.names == nil {
		h.names = map[tag][]string{}
	}
	for _, secret := range env.Secrets {
		// One without variables is only masked.
		if len(secret.Variables) > 0 && !slices.Contains(h.names[holder], secret.Name) {
			h.names[holder] = append(h.names[holder], secret.Name)
		}
	}
	if len(h.names) > h.tidyAt {
		h.dropEnded()
	}
}

// dropEnded needs mu.
func (h *holders) dropEnded() {
	live := map[tag]bool{wholeSandbox: true}
	for _, p := range readProcesses() {
		live[readTag(p.pid)] = true
	}
	maps.DeleteFunc(h.names, func(holder tag, _ []string) bool { return !live[holder] })
	const slack = 256
	h.tidyAt = 2*len(h.names) + slack
}

// held returns the names of the secrets that processes have, or that the next one would get.
func (h *holders) held() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropEnded()
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(h.names))...))))
}
