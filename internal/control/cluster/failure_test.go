package cluster

import (
	"testing"
	"time"

	"github.com/sublet-sh/sublet/internal/store"
)

func TestOnlySilenceThatWasWatchedCondemns(t *testing.T) {
	const limit = 15 * time.Second
	for name, c := range map[string]struct {
		blindFrom, blindUntil, lastBeat, want int // in seconds
	}{
		"watched throughout":       {0, 0, 3, 18},
		"a short gap in the watch": {5, 7, 3, 18},
		"an outage":                {2, 60, 1, 75},
	} {
		var w watcher
		got := 0
		for second := 0; got == 0; second++ {
			nodes := []store.Node{{Name: "silent", Beats: int64(min(second, c.lastBeat))}, {Name: "alive", Beats: int64(second)}}
			if second >= c.blindFrom && second < c.blindUntil {
				continue
			}
			if silent := w.silent(nodes, time.Unix(int64(second), 0), limit); len(silent) == 1 && silent[0].Name == "silent" {
				got = second
			}
		}
		if got != c.want {
			t.Errorf("%s: condemned at %d, want %d", name, got, c.want)
		}
	}
}
