package catalog

import (
	"math/rand/v2"
	"testing"

	"github.com/sublet-sh/sublet/internal/store"
)

func TestASweepFindsAllBeneathInAnyOrder(t *testing.T) {
	var snapshots []store.Snapshot
	for id, beneath := range map[string]store.Origin{
		"a": {Layer: "image"}, "b": {Snapshot: "a"}, "c": {Snapshot: "b"}, "d": {Snapshot: "c"}, "e": {Snapshot: "d"},
		"aside": {Snapshot: "b"},
	} {
		snapshots = append(snapshots, store.Snapshot{ID: id, Beneath: beneath})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(snapshots), func(i, j int) { snapshots[i], snapshots[j] = snapshots[j], snapshots[i] })
		kept := withAllBeneath(map[string]bool{"e": true, "c": true}, snapshots)
		if !kept["d"] || !kept["b"] || !kept["a"] || !kept["image"] || kept["aside"] {
			t.Fatalf("it keeps %v of %+v", kept, snapshots)
		}
	}
}
