// Package pool keeps started sandboxes ready, and destroys used ones, so that a
// request waits for neither.
//
// A sandbox is handed out once and never comes back as a spare.
package pool

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

// courtesy is how long background work holds back after a request caused it,
// so that on a small machine the request's first command has the processors.
const courtesy = 8 * time.Millisecond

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

// A Request asks for a sandbox.
type Request struct {
	jail.Spec
	// Project is whose share of the pool the spares count toward.
	Project string
	// Standard says that the limits are the project's defaults. Then the specification gets spares at its first use, and otherwise at its second.
	Standard bool
}

// Take returns a sandbox in which nothing has run. Pass it to [Pool.Discard] afterwards.
func (p *Pool) Take(ctx context.Context, r Request) (*jail.Jail, error) {
	for spare := p.pop(r); spare != nil; spare = p.pop(r) {
		if spare.Alive() {
			p.hits.Add(1)
			return spare, nil
		}
		p.Discard(spare)
	}
	p.misses.Add(1)
	return p.launch(ctx, r.Spec)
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
	// One bad image, or one large volume, says nothing of the machine.
	if err == nil || spec.Image.Needs == nil && !errors.Is(err, disk.ErrNoRoom) {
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
			p.shrinkLocked(s)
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
	for _, s := range shelves {
		s.idle.Stop()
		p.shrink(s)
	}
	p.background.Wait()
}
