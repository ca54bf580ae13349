package op

import (
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// maxCalls bounds one project's calls in progress, most of which wait for something.
const maxCalls = 2048

// A load counts calls in progress, by project. The zero load is ready for use.
type load struct {
	mu    sync.Mutex
	calls map[string]int
}

// enter counts a call. One that ends something always gets in, since it is how a project makes room.
func (l *load) enter(project string, o *Operation) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls[project] >= maxCalls && !o.Stops {
		refusal := api.Errorf(api.QuotaExceeded, "the project has the %d calls in progress that it may have; try again when some have ended, or wait in fewer", maxCalls)
		refusal.RetryAfter = 1
		return refusal
	}
	if l.calls == nil {
		l.calls = map[string]int{}
	}
	l.calls[project]++
	return nil
}

func (l *load) leave(project string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[project]--
}
