package admission

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// ErrAllTaken says that a project holds as many slots as it may.
var ErrAllTaken = errors.New("all the project's slots are taken")

// Slots bounds how many sandboxes or jobs each project has at once, and serves those who wait in order of arrival.
// After [Slots.Share], the bound is on all the nodes of a cluster together.
// It is safe for concurrent use.
type Slots struct {
	limit   int
	sharing *SlotSharing // nil on a single machine

	mu    sync.Mutex
	lines map[string]*line
	// hold is why no slot is handed out, or nil.
	hold *api.Error
	// open is set once the lines count all that runs, before which they must not be shared.
	open bool
}

type line struct {
	project string
	limit   int
	held    int
	waiting []*Ticket

	// settling is held while the line is agreed with the other nodes. It is taken before mu.
	settling sync.Mutex
	// shared is what the other nodes have been told, unless unsure is set.
	shared store.Share
	unsure bool
}

// A Ticket is a slot, or a place in the line for one.
type Ticket struct {
	// Ahead is how many were waiting when it was issued.
	Ahead int
	// Failure is why the other nodes could not be asked for it, if so.
	Failure error

	issued   time.Time
	slots    *Slots
	line     *line
	granted  chan struct{}
	released bool
	// heldBack says that it was issued under a hold, so the other nodes were not asked for it.
	heldBack bool
}

// NewSlots returns slots of which each project has limit, unless it is given its own.
func NewSlots(limit int) *Slots { return &Slots{limit: limit, lines: map[string]*line{}} }

// SetLimit sets a project's limit, or with nil restores the general one.
func (s *Slots) SetLimit(project string, limit *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.line(project)
	l.limit = *cmp.Or(limit, &s.limit)
	s.advance(l)
}

// Hold stops the handing out of slots for a cause, or with nil lets it go on.
func (s *Slots) Hold(cause *api.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold = cause
	for _, l := range s.lines {
		s.advance(l)
	}
}

// SlotUsage is how a project's line stands.
type SlotUsage struct{ Limit, Held, Waiting int }

// Usage returns how many slots a project holds and waits for on this node.
func (s *Slots) Usage(project string) SlotUsage {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.line(project)
	return SlotUsage{l.limit, l.held, len(l.waiting)}
}

// Sum returns how many slots are held, and how many are waited for, by all projects.
func (s *Slots) Sum() (held, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lines {
		held += l.held
		waiting += len(l.waiting)
	}
	return held, waiting
}

// Request joins a project's line. The ticket must be released, granted or not.
func (s *Slots) Request(project string) *Ticket { return s.RequestThen(project, func() {}) }

// RequestThen is [Slots.Request], and calls joined as soon as [Slots.Sum] counts the ticket.
func (s *Slots) RequestThen(project string, joined func()) *Ticket {
	s.mu.Lock()
	t := s.ticket(project)
	t.line.waiting = append(t.line.waiting, t)
	s.advance(t.line)
	s.mu.Unlock()
	joined()
	t.Failure = s.settle(t.line, t)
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
		s.lines[project] = &line{project: project, limit: s.limit}
	}
	return s.lines[project]
}

func (s *Slots) ticket(project string) *Ticket {
	l := s.line(project)
	return &Ticket{
		Ahead: len(l.waiting), issued: time.Now(), slots: s, line: l,
		granted: make(chan struct{}), heldBack: s.hold != nil,
	}
}

func (s *Slots) advance(l *line) {
	if s.sharing == nil && s.hold == nil {
		l.grant(l.limit - l.held)
	}
}

func (l *line) grant(count int) {
	for range min(count, len(l.waiting)) {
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

// Obstacle returns nil if the ticket has its slot, and otherwise what keeps it waiting:
// the cause of a hold, a failure to ask the other nodes, or [ErrAllTaken].
func (t *Ticket) Obstacle() error {
	if err := t.localObstacle(); !errors.Is(err, ErrAllTaken) || !t.heldBack {
		return err
	}
	if err := t.slots.settle(t.line, t); err != nil {
		return err
	}
	return t.localObstacle()
}

func (t *Ticket) localObstacle() error {
	t.slots.mu.Lock()
	defer t.slots.mu.Unlock()
	switch {
	case t.Ready():
		return nil
	case t.slots.hold != nil:
		return t.slots.hold
	}
	return ErrAllTaken
}

// Release frees the slot or leaves the line. It is safe to repeat.
func (t *Ticket) Release() {
	t.leave()
	_ = t.slots.settle(t.line, nil) // or else the next heartbeat does
}

func (t *Ticket) leave() {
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
