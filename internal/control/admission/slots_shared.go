package admission

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/internal/store"
)

// SlotSharing is how the nodes of a cluster agree on slots: each keeps its share of every line in the database.
type SlotSharing struct {
	Store *store.Store
	Kind  string
	// Wake tells a node that a slot may be free for it. It must not wait.
	Wake func(node string, line store.Line)
}

// Share makes the limits those of the whole cluster.
// Call it before any use. No slot is handed out until [Slots.Reopen].
func (s *Slots) Share(with SlotSharing) { s.sharing = &with }

// Reopen tells the other nodes this one's shares anew, apart from those that are empty both here and there.
// After an error, call it again.
func (s *Slots) Reopen(ctx context.Context) error {
	stored, err := s.sharing.Store.ProjectsWithShares(ctx, s.sharing.Kind)
	s.mu.Lock()
	s.open = true
	for _, l := range s.lines {
		l.unsure = l.unsure || l.shared.Held > 0
	}
	for _, project := range stored {
		s.line(project).unsure = true
	}
	s.mu.Unlock()
	s.Review()
	return err
}

// Review settles the lines in which someone waits, or whose stored share is stale.
func (s *Slots) Review() {
	s.mu.Lock()
	lines := slices.Collect(maps.Values(s.lines))
	s.mu.Unlock()
	for _, l := range lines {
		_ = s.settle(l, nil) // or else the next review does
	}
}

// Wake settles a project's line, in which another node has freed a slot.
func (s *Slots) Wake(project string) error {
	s.mu.Lock()
	l := s.line(project)
	s.mu.Unlock()
	return s.settle(l, nil)
}

// Overall returns how a project's line stands on all nodes together.
func (s *Slots) Overall(ctx context.Context, project string) (SlotUsage, error) {
	usage := s.Usage(project)
	if s.sharing == nil {
		return usage, nil
	}
	others, err := s.sharing.Store.OtherShares(ctx, store.Line{Kind: s.sharing.Kind, Project: project})
	for _, other := range others {
		usage.Held += other.Held
		usage.Waiting += other.Waiting
	}
	return usage, err
}

// settle stores this node's share of a line, with as many more slots as it may have, and hands those out.
// The stored share is never less than what is held, so the limit holds through any crash.
func (s *Slots) settle(l *line, asking *Ticket) error {
	if s.sharing == nil {
		return nil
	}
	l.settling.Lock()
	defer l.settling.Unlock()
	own, limit, due := s.shareOf(l)
	if !due || asking != nil && asking.Ready() {
		return nil
	}
	var granted int
	var next string
	name := store.Line{Kind: s.sharing.Kind, Project: l.project}
	err := s.sharing.Store.SetShare(name, func(others []store.Share) store.Share {
		granted, next = allot(limit, own, others)
		own.Held += granted
		own.Waiting -= granted
		return own
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	l.unsure = err != nil
	if err != nil {
		return err
	}
	l.shared = own
	l.grant(granted)
	if next != "" {
		s.sharing.Wake(next, name)
	}
	return nil
}

func (s *Slots) shareOf(l *line) (own store.Share, limit int, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own = (store.Share{Node: s.sharing.Store.Node(), Held: l.held})
	if len(l.waiting) > 0 && s.hold == nil {
		own.Waiting = len(l.waiting)
		own.Since = l.waiting[0].issued
	}
	return own, l.limit, s.open && (own.Waiting > 0 || l.unsure || l.shared.Held != own.Held || l.shared.Waiting > 0)
}

// allot returns how many slots a node may take, and which other node should look for one next, if any.
// Nodes are served in the order in which their first waiters came, so none starves. The others come in that order.
func allot(limit int, own store.Share, others []store.Share) (granted int, next string) {
	free := limit - own.Held
	promised := 0
	for _, other := range others {
		free -= other.Held
		if other.Waiting == 0 {
			continue
		}
		next = cmp.Or(next, other.Node)
		if cmp.Or(cmp.Compare(other.Since.UnixMicro(), own.Since.UnixMicro()), cmp.Compare(other.Node, own.Node)) < 0 {
			promised += other.Waiting
		}
	}
	granted = max(0, min(own.Waiting, free-promised))
	if granted >= free {
		next = ""
	}
	return granted, next
}
