package sandbox

import (
	"strconv"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

func request(project string, size int, standard bool) poolRequest {
	spec := runtime.Spec{Resources: api.Resources{MemoryMB: size}}
	return poolRequest{Spec: spec, Project: project, Standard: standard}
}

// With no spares wanted, a pool launches nothing, and still keeps its buckets.
func TestBucketsAreSharedOutByProject(t *testing.T) {
	p, size := newPool(nil, 0), 0
	defer p.close()
	ask := func(project string, standard bool) runtime.Spec {
		size++
		r := request(project, size, standard)
		p.pop(r)
		return r.Spec
	}
	standard := ask("greedy", true)
	var last runtime.Spec
	for range 100 {
		last = ask("greedy", false)
	}
	if len(p.buckets) != maxBucketsOfProject || p.buckets[standard] == nil || p.buckets[last] == nil {
		t.Fatalf("one project has %d buckets: its standard one %v, its newest %v", len(p.buckets), p.buckets[standard], p.buckets[last])
	}

	for project := range 20 {
		for range maxBucketsOfProject {
			ask(strconv.Itoa(project), false)
		}
	}
	if late := ask("late", true); len(p.buckets) != maxBuckets || p.buckets[late] == nil || p.buckets[standard] == nil {
		t.Fatalf("a full pool has %d buckets: the newcomer's %v, the first standard one %v", len(p.buckets), p.buckets[late], p.buckets[standard])
	}
}
