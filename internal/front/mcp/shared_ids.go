package mcp

import (
	"hash/maphash"
	"sync"
	"time"
)

// idMemory is how long after a request's end its client may still cancel it, as at a timeout of its own.
const idMemory = 15 * time.Minute

// sharedIDs knows which ids are in doubt among the requests that have no session. Clients that share a token count
// their ids alike, so one's late cancellation would hit another's call.
//
// Its size is fixed. Two names in one slot put each other in doubt, which only leaves a command running.
type sharedIDs struct {
	seed  maphash.Seed
	mu    sync.Mutex
	slots [1 << 14]idUse
}

type idUse struct {
	endedAt time.Time
	active  int32
	inDoubt bool
}

func (s *sharedIDs) useOf(name string) *idUse {
	return &s.slots[maphash.String(s.seed, name)%uint64(len(s.slots))]
}

// begin notes a request. Call end once it has been answered.
func (s *sharedIDs) begin(name string) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use := s.useOf(name)
	use.inDoubt = use.active > 0 || time.Since(use.endedAt) < idMemory
	use.active++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		use.active--
		use.endedAt = time.Now()
	}
}

// isCertain reports whether a request of that name is in progress, and no other has had the name lately.
func (s *sharedIDs) isCertain(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	use := s.useOf(name)
	return use.active == 1 && !use.inDoubt
}
