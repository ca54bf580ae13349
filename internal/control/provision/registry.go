package provision

import (
	"maps"
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// A Registry has a node's leases or jobs, of type W, from before their records R are stored until their ends are.
// Meanwhile memory can be ahead of the store. The zero Registry is empty. It is safe for concurrent use.
type Registry[R any, W interface{ Record() R }] struct {
	mu   sync.Mutex
	byID map[string]W
}

// Add enters a lease or a job.
func (r *Registry[R, W]) Add(id string, work W) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string]W{}
	}
	r.byID[id] = work
}

// Remove takes out one whose record can answer for it, or that never got a record.
func (r *Registry[R, W]) Remove(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, id)
}

// Get returns one, or else the zero value.
func (r *Registry[R, W]) Get(id string) W {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id]
}

// All returns them in no order.
func (r *Registry[R, W]) All() []W {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.byID))
}

// List returns what a query of the store finds, brought up to date from memory. It leaves out what no longer matches.
func (r *Registry[R, W]) List(
	query func() (api.List[R], error), idOf func(R) string, matches func(R) bool,
) (api.List[R], error) {
	// Before the query, since one whose end is stored meanwhile may be read as live, and then leave the registry.
	r.mu.Lock()
	known := maps.Clone(r.byID)
	r.mu.Unlock()
	list, err := query()
	for i, record := range list.Data {
		if work, found := known[idOf(record)]; found {
			list.Data[i] = work.Record()
		}
	}
	list.Data = slices.DeleteFunc(list.Data, func(record R) bool { return !matches(record) })
	return list, err
}
