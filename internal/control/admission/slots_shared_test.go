package admission

import (
	"errors"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestMain(m *testing.M) {
	defer testenv.StopPostgres()
	m.Run()
}

func TestNodesAreServedInTheOrderOfTheirFirstWaiters(t *testing.T) {
	share := func(node string, held, waiting int, since int64) store.Share {
		return store.Share{Node: node, Held: held, Waiting: waiting, Since: time.Unix(since, 0)}
	}
	for name, c := range map[string]struct {
		own     store.Share
		others  []store.Share
		granted int
		next    string
	}{
		"alone":                   {share("a", 1, 9, 5), nil, 3, ""},
		"full":                    {share("a", 1, 9, 5), []store.Share{share("b", 3, 1, 1)}, 0, ""},
		"past a lowered limit":    {share("a", 3, 1, 5), []store.Share{share("b", 3, 0, 0)}, 0, ""},
		"ahead of another":        {share("a", 0, 9, 5), []store.Share{share("b", 2, 9, 6)}, 2, ""},
		"ahead, with some over":   {share("a", 0, 1, 5), []store.Share{share("b", 2, 9, 6)}, 1, "b"},
		"behind two":              {share("a", 0, 9, 5), []store.Share{share("c", 0, 1, 1), share("b", 1, 1, 2)}, 1, "c"},
		"level with a lower name": {share("b", 0, 9, 5), []store.Share{share("a", 0, 9, 5)}, 0, "a"},
		"giving one back":         {share("a", 0, 0, 0), []store.Share{share("c", 3, 0, 0), share("b", 0, 1, 2)}, 0, "b"},
	} {
		if granted, next := allot(4, c.own, c.others); granted != c.granted || next != c.next {
			t.Errorf("%s: got %d and %q", name, granted, next)
		}
	}
}

func TestASharedSlotIsAskedForOnceAHoldHasEnded(t *testing.T) {
	db, err := store.Source{URL: testenv.NewDatabase(t).URL(), Node: "only"}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	node := store.Node{Folder: "only", Health: store.Health{State: api.NodeUp}, StartedAt: store.Now()}
	if err := errors.Join(db.Join(node, api.Event{}), db.CreateProject(store.Project{ID: "a", CreatedAt: store.Now()}, api.Event{})); err != nil {
		t.Fatal(err)
	}
	s := NewSlots(1)
	s.Share(SlotSharing{Store: db, Kind: "sandboxes"})
	if err := s.Reopen(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.Hold(api.Errorf(api.Unavailable, "no disk"))
	first, second := s.Request("a"), s.Request("a")
	s.Hold(nil)
	if err := first.Obstacle(); err != nil {
		t.Errorf("a ticket for the free slot has the obstacle %v", err)
	}
	if err := second.Obstacle(); !errors.Is(err, ErrAllTaken) {
		t.Errorf("past the limit, the obstacle is %v", err)
	}
}
