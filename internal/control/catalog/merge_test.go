package catalog

import (
	"math/rand/v2"
	"testing"
)

func TestSnapshotsInARowStayShallowAndCopyLittle(t *testing.T) {
	const gigabyte, steps = 1 << 30, 5000
	for name, next := range map[string]func(*rand.Rand) int64{
		"empty":  func(*rand.Rand) int64 { return 0 },
		"equal":  func(*rand.Rand) int64 { return 100_000 },
		"uneven": func(r *rand.Rand) int64 { return 1 << r.IntN(20) },
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			layers := []int64{gigabyte}
			var changed, copied int64
			for step := range steps {
				own := next(random)
				changed += own
				layers = append([]int64{own}, layers...)
				count := layersToMerge(layers)
				for _, size := range layers[1:count] {
					own += size
					copied += size
				}
				layers = append([]int64{own}, layers[count:]...)
				if len(layers) > usualDepth || layers[len(layers)-1] != gigabyte {
					t.Fatalf("after step %d, the layers are too many, or the first was copied: %v", step, layers)
				}
			}
			if copied > 13*changed { // the logarithm of steps
				t.Errorf("%d bytes were copied again for %d that changed", copied, changed)
			}
		})
	}
}
