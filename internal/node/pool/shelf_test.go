package pool

import (
	"strconv"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

func request(project string, size int, standard bool) Request {
	spec := jail.Spec{Resources: api.Resources{MemoryMB: size}}
	return Request{Spec: spec, Project: project, Standard: standard}
}

// With no spares wanted, a pool launches nothing, and still keeps its shelves.
func TestShelvesAreSharedOutByProject(t *testing.T) {
	p, size := New(nil, 0), 0
	defer p.Close()
	ask := func(project string, standard bool) jail.Spec {
		size++
		r := request(project, size, standard)
		p.pop(r)
		return r.Spec
	}
	standard := ask("greedy", true)
	var last jail.Spec
	for range 100 {
		last = ask("greedy", false)
	}
	if len(p.shelves) != maxShelvesOfProject || p.shelves[standard] == nil || p.shelves[last] == nil {
		t.Fatalf("one project has %d shelves: its standard one %v, its newest %v", len(p.shelves), p.shelves[standard], p.shelves[last])
	}

	for project := range 20 {
		for range maxShelvesOfProject {
			ask(strconv.Itoa(project), false)
		}
	}
	if late := ask("late", true); len(p.shelves) != maxShelves || p.shelves[late] == nil || p.shelves[standard] == nil {
		t.Fatalf("a full pool has %d shelves: the newcomer's %v, the first standard one %v", len(p.shelves), p.shelves[late], p.shelves[standard])
	}
}
