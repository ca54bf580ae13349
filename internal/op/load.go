package op

import (
	"sync"

	"github.com/sublet-sh/sublet/api"
)

const (
	// maxCalls bounds one project's calls in progress, most of which wait for something.
	maxCalls = 2048
	// maxNesting is far above that of any call, which is 4 within MCP's envelope.
	maxNesting = 32
)

// A load counts calls in progress, by project. The zero load is ready for use.
type load struct {
	mu    sync.Mutex
	calls map[string]int
}

// enter counts a call. One that ends something always gets in, since it is how a project makes room.
func (l *load) enter(project string, o *Operation) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ends := o.Audit == api.KindSandboxTerminate || o.Audit == api.KindCommandKill; l.calls[project] >= maxCalls && !ends {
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

// CheckNesting refuses JSON that would cost a parser far more than its length. It does not check that it is valid.
func CheckNesting(text []byte) *api.Error {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxNesting {
				return api.Errorf(api.TooLarge, "the JSON is nested more than %d deep; arguments are flat", maxNesting)
			}
		}
	}
	return nil
}
