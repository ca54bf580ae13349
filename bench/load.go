package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sublet-sh/sublet/api"
)

const (
	clients, sustained = 8, 400
	burst              = 100
	// spares is the server's default.
	spares = 4
)

// load measures more work than the pool can have ready.
func (b *bench) load(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	bwrap, labels := bareBubblewrap(), map[string]string{"of": "the burst"}
	jobs := &measure{name: fmt.Sprint(sustained, " jobs from ", clients, " clients"), run: func(ctx context.Context) error {
		// Until the last is cleared away, or a backlog of that would pass for speed.
		return cmp.Or(many(ctx, sustained, clients, s.job), s.settle(ctx, spares))
	}}
	creates := &measure{
		name: fmt.Sprint(burst, " creates and execs at once"),
		run: func(ctx context.Context) error {
			return many(ctx, burst, burst, s.use(labels))
		},
		tidy: func(ctx context.Context) error {
			_, err := s.TerminateSandboxes(ctx, api.TerminateSandboxesRequest{Metadata: labels})
			return cmp.Or(err, s.settle(ctx, spares))
		},
	}
	return b.compare(ctx, 40,
		comparison{jobs, &measure{name: "as many bare bwrap", run: func(ctx context.Context) error { return many(ctx, sustained, clients, bwrap.run) }}, 2.5},
		comparison{creates, &measure{name: "as many bare bwrap", run: func(ctx context.Context) error { return many(ctx, burst, burst, bwrap.run) }}, 3})
}

// many calls f count times, so many at once.
func many(ctx context.Context, count, atOnce int, f func(context.Context) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(atOnce)
	for range count {
		calls.Go(func() error { return f(ctx) })
	}
	return calls.Wait()
}

// settle returns when the server has no more than so many sandboxes, used or not.
func (s *server) settle(ctx context.Context, most int) error {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if folders, err := os.ReadDir(s.state.Path("sandboxes")); err != nil || len(folders) <= most {
			return err
		}
	}
	return ctx.Err()
}

// use returns a call that creates a sandbox, runs a command in it, and leaves it.
func (s *server) use(labels map[string]string) func(context.Context) error {
	return func(ctx context.Context) error {
		sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600, Metadata: labels})
		if err != nil {
			return err
		}
		return s.execTrue(ctx, sandbox)
	}
}
