// Package slots bounds how many of something each project has at once, and
// serves those who wait in order of arrival. Each project has a line of its own.
package slots

import (
	"cmp"
	"slices"
	"sync"
)

// Slots hands out tickets. It is safe for concurrent use.
type Slots struct {
	limit int

	mu     sync.Mutex
	lines  map[string]*line
	onHold bool
}

type line struct {
	limit   int
	held    int
	waiting []*Ticket
}

// A Ticket is a slot, or a place in the line for one.
type Ticket struct {
	// Ahead is how many were waiting when it was issued.
	Ahead int

	slots    *Slots
	line     *line
	granted  chan struct{}
	released bool
}

// New returns slots of which each project has limit, unless it is given its own.
func New(limit int) *Slots { return &Slots{limit: limit, lines: map[string]*line{}} }

// SetLimit sets a project's limit, or with nil restores the general one.
func (s *Slots) SetLimit(project string, limit *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.line(project)
	l.limit = *cmp.Or(limit, &s.limit)
	s.advance(l)
}

// Hold stops the handing out of slots, or lets it go on.
func (s *Slots) Hold(hold bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onHold = hold
	for _, l := range s.lines {
		s.advance(l)
	}
}

// Usage is how a project's line stands.
type Usage struct{ Limit, Held, Waiting int }

// Usage returns how a project's line stands.
func (s *Slots) Usage(project string) Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.line(project)
	return Usage{l.limit, l.held, len(l.waiting)}
}

// Request joins a project's line. The ticket must be released, granted or not.
func (s *Slots) Request(project string) *Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.ticket(project)
	t.line.waiting = append(t.line.waiting, t)
	s.advance(t.line)
	return t
}

// Occupy takes a slot even past the limit, for something that runs already.
func (s *Slots) Occupy(project string) *Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.ticket(project)
	t.grant()
	return t
}

func (s *Slots) line(project string) *line {
	if s.lines[project] == nil {
		s.lines[project] = &line{limit: s.limit}
	}
	return s.lines[project]
}

func (s *Slots) ticket(project string) *Ticket {
	l := s.line(project)
	return &Ticket{Ahead: len(l.waiting), slots: s, line: l, granted: make(chan struct{})}
}

func (s *Slots) advance(l *line) {
	for !s.onHold && len(l.waiting) > 0 && l.held < l.limit {
		l.waiting[0].grant()
		l.waiting = l.waiting[1:]
	}
}

func (t *Ticket) grant() {
	t.line.held++
	close(t.granted)
}

// Granted returns a channel that is closed when the ticket has its slot.
func (t *Ticket) Granted() <-chan struct{} { return t.granted }

// Ready reports whether the ticket has its slot.
func (t *Ticket) Ready() bool {
	select {
	case <-t.granted:
		return true
	default:
		return false
	}
}

// Release frees the slot or leaves the line. It is safe to repeat.
func (t *Ticket) Release() {
	t.slots.mu.Lock()
	defer t.slots.mu.Unlock()
	switch {
	case t.released:
	case t.Ready():
		t.line.held--
		t.slots.advance(t.line)
	default:
		t.line.waiting = slices.DeleteFunc(t.line.waiting, func(other *Ticket) bool { return other == t })
	}
	t.released = true
}
