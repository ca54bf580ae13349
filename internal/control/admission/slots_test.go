package admission

import (
	"errors"
	"flag"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

func TestEachProjectIsServedInOrder(t *testing.T) {
	type line struct{ holding, waiting []*Ticket }
	rapid.Check(t, func(t *rapid.T) {
		s := NewSlots(rapid.IntRange(1, 3).Draw(t, "limit"))
		model, anyProject := map[string]*line{"a": {}, "b": {}}, rapid.SampledFrom([]string{"a", "b"})
		var issued []*Ticket
		t.Repeat(map[string]func(*rapid.T){
			"request": func(t *rapid.T) {
				project := anyProject.Draw(t, "project")
				l, ticket := model[project], s.Request(project)
				if ticket.Ahead != len(l.waiting) {
					t.Fatalf("%d are ahead, want %d", ticket.Ahead, len(l.waiting))
				}
				l.waiting, issued = append(l.waiting, ticket), append(issued, ticket)
			},
			"occupy": func(t *rapid.T) {
				project := anyProject.Draw(t, "project")
				l, ticket := model[project], s.Occupy(project)
				l.holding, issued = append(l.holding, ticket), append(issued, ticket)
			},
			"set a limit": func(t *rapid.T) {
				project, limit := anyProject.Draw(t, "project"), rapid.IntRange(0, 3).Draw(t, "limit")
				if s.SetLimit(project, &limit); s.Usage(project).Limit != limit {
					t.Fatalf("the limit is %d", s.Usage(project).Limit)
				}
			},
			"release, perhaps again": func(t *rapid.T) {
				if len(issued) == 0 {
					t.Skip("no ticket yet")
				}
				ticket := issued[rapid.IntRange(0, len(issued)-1).Draw(t, "ticket")]
				ticket.Release()
				same := func(other *Ticket) bool { return other == ticket }
				for _, l := range model {
					l.holding, l.waiting = slices.DeleteFunc(l.holding, same), slices.DeleteFunc(l.waiting, same)
				}
			},
			"": func(t *rapid.T) {
				for project, l := range model {
					for len(l.waiting) > 0 && len(l.holding) < s.Usage(project).Limit {
						l.holding, l.waiting = append(l.holding, l.waiting[0]), l.waiting[1:]
					}
					for i, ticket := range slices.Concat(l.holding, l.waiting) {
						if ticket.Ready() != (i < len(l.holding)) {
							t.Fatalf("in %s, where %d should hold a slot, ticket %d is ready: %v", project, len(l.holding), i, ticket.Ready())
						}
					}
				}
			},
		})
	})
}

func TestWaitersAreWokenWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(3)
		var holding atomic.Int32
		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() {
				ticket := s.Request("a")
				defer ticket.Release()
				<-ticket.Granted()
				defer holding.Add(-1)
				if n := holding.Add(1); n > 3 {
					t.Errorf("%d hold a slot", n)
				}
				time.Sleep(time.Second)
			})
		}
		callers.Wait() // synctest fails if one is never woken
	})
}

func TestAHoldIsNeverTakenForAFullProject(t *testing.T) {
	s, noDisk := NewSlots(1), api.Errorf(api.Unavailable, "no disk")
	s.Hold(noDisk)
	first, second := s.Request("a"), s.Request("a")
	if err := first.Obstacle(); !errors.Is(err, noDisk) {
		t.Errorf("under a hold, the obstacle is %v", err)
	}
	s.Hold(nil)
	if err := first.Obstacle(); err != nil {
		t.Errorf("after the hold, a ticket for the free slot has the obstacle %v", err)
	}
	if err := second.Obstacle(); !errors.Is(err, ErrAllTaken) {
		t.Errorf("past the limit, the obstacle is %v", err)
	}
}
