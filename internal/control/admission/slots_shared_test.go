package admission

import (
	"testing"
	"time"

	"github.com/sublet-sh/sublet/internal/store"
)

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
