package pool

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

const (
	// idleAfter is how long a specification may go unused before it gives up its spares.
	idleAfter = 5 * time.Minute
	// These bound the specifications that have spares, since callers can make up new ones.
	maxShelves, maxShelvesOfProject = 64, 8
)

// A shelf holds the spares of one specification.
type shelf struct {
	// Request is the one that made it.
	Request
	spares  []*jail.Jail
	want    int
	least   int // what it keeps when idle
	filling bool
	usedAt  time.Time
	idle    *time.Timer
}

// Warm starts to keep spares for spec ahead of its first use, and one even when it is idle.
func (p *Pool) Warm(spec jail.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.use(Request{Spec: spec, Standard: true})
	s.least = 1
	p.refill(s)
}

func (p *Pool) pop(r Request) (spare *jail.Jail) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.shelves[r.Spec] != nil
	if !known && !p.makeRoom(r) {
		return nil
	}
	s := p.use(r)
	if !known && !r.Standard {
		return nil // limits that are asked for only once are not worth spares
	}
	if last := len(s.spares) - 1; last >= 0 {
		spare, s.spares = s.spares[last], s.spares[:last]
	}
	p.refill(s)
	return spare
}

// makeRoom reports whether there is room for a new shelf. A project that has its share gives up
// one of its own, and in a full pool the project that has the most does. The caller holds mu.
func (p *Pool) makeRoom(r Request) bool {
	byProject := map[string][]*shelf{}
	for _, s := range p.shelves {
		if s.least == 0 {
			byProject[s.Project] = append(byProject[s.Project], s)
		}
	}
	own := byProject[r.Project]
	if len(own) < maxShelvesOfProject && len(p.shelves) < maxShelves {
		return true
	}
	candidates := own
	for _, others := range byProject {
		// With only one more, two projects would take a shelf from each other for ever.
		if len(others) > max(len(own)+1, len(candidates)) {
			candidates = others
		}
	}
	if len(candidates) == 0 {
		return false
	}
	evicted := slices.MinFunc(candidates, compareWorth)
	if evicted.Standard && !r.Standard {
		return false
	}
	evicted.idle.Stop()
	p.shrinkLocked(evicted)
	return true
}

// compareWorth ranks standard shelves above others, and then by their last use.
func compareWorth(a, b *shelf) int {
	switch {
	case a.Standard == b.Standard:
		return a.usedAt.Compare(b.usedAt)
	case a.Standard:
		return +1
	}
	return -1
}

// use marks a specification as in use. The caller holds mu.
func (p *Pool) use(r Request) *shelf {
	s := p.shelves[r.Spec]
	if s == nil {
		s = &shelf{Request: r}
		s.idle = time.AfterFunc(idleAfter, func() { p.shrink(s) })
		p.shelves[r.Spec] = s
	}
	if p.closed {
		return s
	}
	s.want, s.usedAt = p.size, time.Now()
	if s.Volume && !s.Standard {
		s.want = min(s.want, 1) // each holds all of its disk
	}
	s.idle.Reset(idleAfter)
	return s
}

// refill starts to launch what a shelf lacks. The caller holds mu.
func (p *Pool) refill(s *shelf) {
	if s.filling || len(s.spares) >= s.want {
		return
	}
	s.filling = true
	p.background.Go(func() {
		time.Sleep(courtesy)
		for p.addSpare(s) {
		}
	})
}

// addSpare launches one spare and reports whether the shelf needs another.
func (p *Pool) addSpare(s *shelf) bool {
	spare, err := p.launch(context.Background(), s.Spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case errors.Is(err, disk.ErrNoRoom) || errors.Is(err, syscall.ENOSPC):
		// The next call that needs a sandbox is told.
	case err != nil:
		slog.Error("cannot start a spare", "error", err)
	case len(s.spares) < s.want:
		s.spares = append(s.spares, spare)
	default:
		p.Discard(spare)
	}
	s.filling = err == nil && len(s.spares) < s.want
	return s.filling
}

func (p *Pool) shrink(s *shelf) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrinkLocked(s)
}

func (p *Pool) shrinkLocked(s *shelf) {
	s.want = min(s.want, s.least)
	if p.closed {
		s.want = 0
	}
	for len(s.spares) > s.want {
		p.Discard(s.spares[0])
		s.spares = s.spares[1:]
	}
	if s.want == 0 && p.shelves[s.Spec] == s {
		delete(p.shelves, s.Spec)
	}
}
