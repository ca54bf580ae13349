package guest

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
)

// maxKnownBytes bounds the memory that masking takes.
const maxKnownBytes = 2 << 20

// secrets are all that the sandbox was ever given, or may find in its files. Any command
// may have kept one, so each is masked in all output from then on.
type secrets struct {
	set atomic.Pointer[mask.Set] // nil while there is nothing to mask

	mu    sync.Mutex
	known []mask.Secret
}

// register starts to mask the secrets of env, and only then returns its variables.
func (s *secrets) register(env guestapi.Env) (map[string]string, error) {
	if len(env.Secrets) == 0 {
		return env.Plain, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A workspace can bring thousands, so each is looked up, not searched for.
	places := make(map[[2]string]int, len(s.known))
	for i, secret := range s.known {
		places[[2]string{secret.Name, string(secret.Value)}] = i
	}
	known := slices.Clone(s.known)
	changed := false
	total := 0
	for _, secret := range env.Secrets {
		key := [2]string{secret.Name, string(secret.Value)}
		if i, seen := places[key]; !seen {
			places[key] = len(known)
			known = append(known, secret.Secret)
			changed = true
		} else if known[i].Guarded && !secret.Guarded {
			known[i] = secret.Secret
			changed = true
		}
	}
	for _, secret := range known {
		total += len(secret.Value)
	}
	if total > maxKnownBytes {
		return nil, api.Errorf(api.TooLarge,
			"a sandbox can mask %d MiB of different secrets in its life; create a new one", maxKnownBytes>>20)
	}
	if changed {
		s.known = known
		s.set.Store(mask.NewSet(known))
	}
	return env.Variables(), nil
}
