package front

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxHeldBytes bounds the JSON of one project's calls in progress, which stays in memory until they end.
const maxHeldBytes = 8 * op.MaxRequestBytes

// A throttle bounds what one project's callers, or the admin's, take of the server.
type throttle struct {
	pace *rate.Limiter

	mu   sync.Mutex
	held int
}

func (g *Gate) throttleOf(project string) *throttle {
	found, known := g.throttles.Load(project)
	if !known {
		found, _ = g.throttles.LoadOrStore(project, &throttle{pace: rate.NewLimiter(rate.Limit(g.MaxRate), 2*g.MaxRate)})
	}
	t, _ := found.(*throttle)
	return t
}

// Pace counts a caller's request, and refuses it if they come too fast.
func (g *Gate) Pace(caller project.Caller) *api.Error {
	if g.throttleOf(caller.Project).pace.Allow() {
		return nil
	}
	g.Metrics.Refused("any", api.QuotaExceeded)
	refusal := api.Errorf(api.QuotaExceeded, "the project makes more than its %d requests a second; slow down, and wait for output instead of polling", g.MaxRate)
	refusal.RetryAfter = 1
	return refusal
}

// hold counts bytes as held, unless that would be too many. A negative number gives them back.
func (t *throttle) hold(bytes int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Small calls go on, so that a project can always end what it has started.
	if bytes > 64<<10 && t.held+bytes > maxHeldBytes {
		return false
	}
	t.held += bytes
	return true
}
