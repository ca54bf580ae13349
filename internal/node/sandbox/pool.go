package sandbox

import (
	"context"
	"errors"
	"log/slog"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// backgroundDelay is how long a refill or a teardown waits after the call that caused it,
// so that on a small machine the call's first command has the processors.
const backgroundDelay = 8 * time.Millisecond

// A pool keeps started sandboxes ready as spares, and destroys used ones, so that a call waits for neither.
// A sandbox is handed out once and never comes back.
type pool struct {
	start        func(runtime.Spec) (*Sandbox, error)
	size         int // of each bucket
	warmLifetime time.Duration
	// These bound the launches and teardowns in progress.
	launching, destroying chan struct{}
	hits, misses          atomic.Uint64

	mu      sync.Mutex
	buckets map[runtime.Spec]*bucket
	failure error // of the latest launch
	closed  bool
	// tasks counts the refills and teardowns in the background. A WaitGroup would not do,
	// since a job can end, and so add one, while close waits.
	tasks     int
	taskEnded sync.Cond
}

func newPool(start func(runtime.Spec) (*Sandbox, error), size int) *pool {
	p := &pool{
		start:        start,
		size:         size,
		warmLifetime: warmLifetime,
		launching:    make(chan struct{}, 2*goruntime.NumCPU()),
		destroying:   make(chan struct{}, 4*goruntime.NumCPU()),
		buckets:      map[runtime.Spec]*bucket{},
	}
	p.taskEnded.L = &p.mu
	return p
}

// A poolRequest is the part of a [Request] that the pool goes by.
type poolRequest struct {
	runtime.Spec
	Project  string
	Standard bool
}

// take returns a sandbox in which nothing has run.
func (p *pool) take(ctx context.Context, r poolRequest) (*Sandbox, error) {
	for spare := p.pop(r); spare != nil; spare = p.pop(r) {
		if spare.Alive() {
			p.hits.Add(1)
			return spare, nil
		}
		p.discard(spare)
	}
	p.misses.Add(1)
	return p.launch(ctx, r.Spec)
}

// PoolStats counts the takes that found a spare and those that had to launch, and the spares that are ready.
type PoolStats struct{ Hits, Misses, Ready uint64 }

func (p *pool) stats() PoolStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := PoolStats{Hits: p.hits.Load(), Misses: p.misses.Load()}
	for _, b := range p.buckets {
		stats.Ready += uint64(len(b.spares))
	}
	return stats
}

// limit calls start when the machine has room for another launch.
func (p *pool) limit(ctx context.Context, start func() (*Sandbox, error)) (*Sandbox, error) {
	select {
	case p.launching <- struct{}{}:
		defer func() { <-p.launching }()
		return start()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) launch(ctx context.Context, spec runtime.Spec) (*Sandbox, error) {
	s, err := p.limit(ctx, func() (*Sandbox, error) { return p.start(spec) })
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// One bad image, place or large volume says nothing of the machine.
	if err == nil || spec.Image.IsHost() && !errors.Is(err, disk.ErrNoRoom) && refusalIn(err) == nil {
		p.failure = err
	}
	return s, err
}

// drop destroys the spares that run on an image, and makes no more.
func (p *pool) drop(of *image.Image) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for spec, b := range p.buckets {
		if spec.Image == of {
			b.idle.Stop()
			p.shrinkLocked(b)
		}
	}
}

// check launches a sandbox if the latest launch has failed, and reports why that still fails.
func (p *pool) check(ctx context.Context, spec runtime.Spec) error {
	p.mu.Lock()
	failure := p.failure
	p.mu.Unlock()
	if failure == nil {
		return nil
	}
	s, err := p.launch(ctx, spec)
	if err == nil {
		p.discard(s)
	}
	return err
}

// discard destroys a sandbox in the background.
func (p *pool) discard(s *Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discardLocked(s)
}

func (p *pool) discardLocked(s *Sandbox) {
	p.inBackground(func() {
		p.destroying <- struct{}{}
		defer func() { <-p.destroying }()
		if err := s.destroy(); err != nil {
			slog.Error("cannot destroy a sandbox", "folder", s.Name, "error", err)
		}
	})
}

// inBackground runs a task after [backgroundDelay]. The caller holds mu.
func (p *pool) inBackground(task func()) {
	p.tasks++
	time.AfterFunc(backgroundDelay, func() {
		task()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tasks--
		p.taskEnded.Broadcast()
	})
}

// close destroys the spares and waits for the teardowns in progress.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, b := range p.buckets {
		b.idle.Stop()
		p.shrinkLocked(b)
	}
	for p.tasks > 0 {
		p.taskEnded.Wait()
	}
}
