package sshaccess

import (
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// A Limit bounds how many of something one project has open on a node.
type Limit struct {
	what string
	most int
}

// The limits. A client can make the server hold 2 MiB for each channel.
var (
	Connections = Limit{"SSH connections", 128}
	Channels    = Limit{"SSH sessions and forwarded connections", 512}
)

type usage struct {
	mu   sync.Mutex
	open map[usageKey]int
}

type usageKey struct {
	project string
	limit   Limit
}

// Take counts one more of something until release is called, or refuses it.
func (s *Service) Take(project string, limit Limit) (release func(), err error) {
	u := &s.usage
	key := usageKey{project, limit}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.open[key] >= limit.most {
		return nil, api.Errorf(api.QuotaExceeded,
			"the project has the %d %s that it may have at once; close some", limit.most, limit.what)
	}
	if u.open == nil {
		u.open = map[usageKey]int{}
	}
	u.open[key]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.open[key]--
		if u.open[key] == 0 {
			delete(u.open, key)
		}
	}, nil
}
