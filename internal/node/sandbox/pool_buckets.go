package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

const (
	// idleAfter is how long a spec may go unused before it gives up its spares.
	idleAfter = 5 * time.Minute
	// These bound the specs that have spares, since callers can make up new ones.
	maxBuckets, maxBucketsOfProject = 64, 8
)

// A bucket holds the spares of one spec.
type bucket struct {
	// poolRequest is the one that made it.
	poolRequest
	spares  []*Sandbox
	want    int
	least   int // what it keeps when idle
	filling bool
	usedAt  time.Time
	idle    *time.Timer
}

// warm starts to keep spares for spec ahead of its first use, and one even when it is idle.
func (p *pool) warm(spec runtime.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.use(poolRequest{Spec: spec, Standard: true})
	b.least = 1
	p.refill(b)
}

func (p *pool) pop(r poolRequest) (spare *Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.buckets[r.Spec] != nil
	if !known && !p.makeRoom(r) {
		return nil
	}
	b := p.use(r)
	if !known && !r.Standard {
		return nil // limits that are asked for only once are not worth spares
	}
	if last := len(b.spares) - 1; last >= 0 {
		spare, b.spares = b.spares[last], b.spares[:last]
	}
	p.refill(b)
	return spare
}

// makeRoom reports whether there is room for a new bucket. A project that has its share gives up
// one of its own, and in a full pool the project that has the most does. The caller holds mu.
func (p *pool) makeRoom(r poolRequest) bool {
	byProject := map[string][]*bucket{}
	for _, b := range p.buckets {
		if b.least == 0 {
			byProject[b.Project] = append(byProject[b.Project], b)
		}
	}
	own := byProject[r.Project]
	if len(own) < maxBucketsOfProject && len(p.buckets) < maxBuckets {
		return true
	}
	candidates := own
	for _, others := range byProject {
		// With only one more, two projects would take a bucket from each other for ever.
		if len(others) > max(len(own)+1, len(candidates)) {
			candidates = others
		}
	}
	if len(candidates) == 0 {
		return false
	}
	evicted := slices.MinFunc(candidates, compareWorth)
	if evicted.Standard && !r.Standard {
		return false
	}
	evicted.idle.Stop()
	p.shrinkLocked(evicted)
	return true
}

// compareWorth ranks standard buckets above others, and then by their last use.
func compareWorth(a, b *bucket) int {
	switch {
	case a.Standard == b.Standard:
		return a.usedAt.Compare(b.usedAt)
	case a.Standard:
		return +1
	}
	return -1
}

// use marks a spec as in use. The caller holds mu.
func (p *pool) use(r poolRequest) *bucket {
	b := p.buckets[r.Spec]
	if b == nil {
		b = &bucket{poolRequest: r}
		b.idle = time.AfterFunc(idleAfter, func() { p.shrink(b) })
		p.buckets[r.Spec] = b
	}
	if p.closed {
		return b
	}
	b.want = p.size
	b.usedAt = time.Now()
	if b.Volume && !b.Standard {
		b.want = min(b.want, 1) // each holds all of its disk
	}
	b.idle.Reset(idleAfter)
	return b
}

// refill starts to launch what a bucket lacks. The caller holds mu.
func (p *pool) refill(b *bucket) {
	if b.filling || len(b.spares) >= b.want {
		return
	}
	b.filling = true
	p.inBackground(func() {
		for p.addSpare(b) {
		}
	})
}

// addSpare launches one spare and reports whether the bucket needs another.
func (p *pool) addSpare(b *bucket) bool {
	spare, err := p.launch(context.Background(), b.Spec)
	if err == nil {
		p.warmUp(b, spare)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case errors.Is(err, disk.ErrNoRoom) || disk.IsFull(err) || refusalIn(err) != nil:
		// The next call that needs a sandbox is told.
	case err != nil:
		slog.Error("cannot start a spare", "error", err)
	case len(b.spares) < b.want:
		b.spares = append(b.spares, spare)
	default:
		p.discardLocked(spare)
	}
	b.filling = err == nil && len(b.spares) < b.want
	return b.filling
}

func (p *pool) shrink(b *bucket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrinkLocked(b)
}

func (p *pool) shrinkLocked(b *bucket) {
	b.want = min(b.want, b.least)
	if p.closed {
		b.want = 0
	}
	for len(b.spares) > b.want {
		p.discardLocked(b.spares[0])
		b.spares = b.spares[1:]
	}
	if b.want == 0 && p.buckets[b.Spec] == b {
		delete(p.buckets, b.Spec)
	}
}
