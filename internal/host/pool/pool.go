// Package pool keeps started sandboxes ready, and destroys used ones, so that a
// request waits for neither.
//
// A sandbox is handed out once and never comes back as a spare.
package pool

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/internal/host/image"
	"github.com/sublet-sh/sublet/internal/host/jail"
)

const (
	// courtesy is how long background work holds back after a request caused it,
	// so that on a small machine the request's first command has the processors.
	courtesy = 8 * time.Millisecond
	// idleAfter is how long a specification may go unused before it gives up its spares.
	idleAfter = 5 * time.Minute
	// maxShelves bounds the specifications that have spares, since callers can make up new ones.
	maxShelves = 64
)

// A Pool hands out sandboxes. It is safe for concurrent use.
type Pool struct {
	launcher *jail.Launcher
	size     int
	// These bound the launches and teardowns in progress.
	launching, destroying chan struct{}
	background            sync.WaitGroup
	hits, misses          atomic.Uint64

	mu      sync.Mutex
	shelves map[jail.Spec]*shelf
	failure error // of the latest launch
	closed  bool
}

// A shelf holds the spares of one specification.
type shelf struct {
	spares  []*jail.Jail
	want    int
	least   int // what it keeps when idle
	filling bool
	idle    *time.Timer
}

// New returns a pool that keeps size spares for each specification in use.
func New(launcher *jail.Launcher, size int) *Pool {
	return &Pool{
		launcher:   launcher,
		size:       size,
		launching:  make(chan struct{}, 2*runtime.NumCPU()),
		destroying: make(chan struct{}, 4*runtime.NumCPU()),
		shelves:    map[jail.Spec]*shelf{},
	}
}

// Take returns a sandbox in which nothing has run. Pass it to [Pool.Discard] afterwards.
// A specification gets spares at its second use, or at its first if it is a project's standard one.
func (p *Pool) Take(ctx context.Context, spec jail.Spec, standard bool) (*jail.Jail, error) {
	for spare := p.pop(spec, standard); spare != nil; spare = p.pop(spec, standard) {
		if spare.Alive() {
			p.hits.Add(1)
			return spare, nil
		}
		p.Discard(spare)
	}
	p.misses.Add(1)
	return p.launch(ctx, spec)
}

// A Tally counts the takes that found a spare and those that had to launch, and the spares that are ready.
type Tally struct{ Hits, Misses, Ready uint64 }

// Tally returns the pool's counts.
func (p *Pool) Tally() Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := Tally{Hits: p.hits.Load(), Misses: p.misses.Load()}
	for _, s := range p.shelves {
		t.Ready += uint64(len(s.spares))
	}
	return t
}

// Warm starts to keep spares for spec ahead of its first use, and one even when it is idle.
func (p *Pool) Warm(spec jail.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.use(spec)
	s.least = 1
	p.refill(spec, s)
}

func (p *Pool) pop(spec jail.Spec, standard bool) (spare *jail.Jail) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.shelves[spec] != nil
	if !known && len(p.shelves) >= maxShelves {
		return nil
	}
	s := p.use(spec)
	if !known && !standard {
		return nil // limits that are asked for only once are not worth spares
	}
	if last := len(s.spares) - 1; last >= 0 {
		spare, s.spares = s.spares[last], s.spares[:last]
	}
	p.refill(spec, s)
	return spare
}

// use marks a specification as in use. The caller holds mu.
func (p *Pool) use(spec jail.Spec) *shelf {
	s := p.shelves[spec]
	if s == nil {
		s = &shelf{}
		s.idle = time.AfterFunc(idleAfter, func() { p.shrink(spec, s) })
		p.shelves[spec] = s
	}
	if !p.closed {
		s.want = p.size
		s.idle.Reset(idleAfter)
	}
	return s
}

// refill starts to launch what a shelf lacks. The caller holds mu.
func (p *Pool) refill(spec jail.Spec, s *shelf) {
	if s.filling || len(s.spares) >= s.want {
		return
	}
	s.filling = true
	p.background.Go(func() {
		time.Sleep(courtesy)
		for p.addSpare(spec, s) {
		}
	})
}

// addSpare launches one spare and reports whether the shelf needs another.
func (p *Pool) addSpare(spec jail.Spec, s *shelf) bool {
	spare, err := p.launch(context.Background(), spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		slog.Error("cannot start a spare", "error", err)
	case len(s.spares) < s.want:
		s.spares = append(s.spares, spare)
	default:
		p.Discard(spare)
	}
	s.filling = err == nil && len(s.spares) < s.want
	return s.filling
}

func (p *Pool) shrink(spec jail.Spec, s *shelf) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrinkLocked(spec, s)
}

func (p *Pool) shrinkLocked(spec jail.Spec, s *shelf) {
	if s.want = min(s.want, s.least); p.closed {
		s.want = 0
	}
	for len(s.spares) > s.want {
		p.Discard(s.spares[0])
		s.spares = s.spares[1:]
	}
	if s.want == 0 && p.shelves[spec] == s {
		delete(p.shelves, spec)
	}
}

func (p *Pool) launch(ctx context.Context, spec jail.Spec) (*jail.Jail, error) {
	select {
	case p.launching <- struct{}{}:
		defer func() { <-p.launching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	j, err := p.launcher.Launch(context.WithoutCancel(ctx), spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil || spec.Image.Needs == nil { // one bad image says nothing of the machine
		p.failure = err
	}
	return j, err
}

// Drop destroys the spares that run on an image, and makes no more.
func (p *Pool) Drop(of *image.Image) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for spec, s := range p.shelves {
		if spec.Image == of {
			s.idle.Stop()
			p.shrinkLocked(spec, s)
		}
	}
}

// Check reports why sandboxes cannot start, or nil if they can.
func (p *Pool) Check(ctx context.Context, spec jail.Spec) error {
	p.mu.Lock()
	failure := p.failure
	p.mu.Unlock()
	if failure == nil {
		return nil
	}
	j, err := p.launch(ctx, spec)
	if err == nil {
		p.Discard(j)
	}
	return err
}

// Discard destroys a sandbox in the background.
func (p *Pool) Discard(j *jail.Jail) {
	p.background.Go(func() {
		time.Sleep(courtesy)
		p.destroying <- struct{}{}
		defer func() { <-p.destroying }()
		if err := j.Destroy(); err != nil {
			slog.Error("cannot destroy a sandbox", "folder", j.Name, "error", err)
		}
	})
}

// Close destroys the spares and waits for the teardowns in progress.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	shelves := p.shelves
	p.shelves = map[jail.Spec]*shelf{}
	p.mu.Unlock()
	for spec, s := range shelves {
		s.idle.Stop()
		p.shrink(spec, s)
	}
	p.background.Wait()
}
