package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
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
		// Until the pool is as it was, or a backlog of that would pass for speed.
		return cmp.Or(many(ctx, sustained, clients, s.job), s.settle(ctx))
	}}
	creates := &measure{
		name: fmt.Sprint(burst, " creates and execs at once"),
		run: func(ctx context.Context) error {
			return many(ctx, burst, burst, s.use(labels))
		},
		tidy: func(ctx context.Context) error {
			_, err := s.TerminateSandboxes(ctx, api.TerminateSandboxesRequest{Metadata: labels})
			return cmp.Or(err, s.settle(ctx))
		},
	}
	return b.compare(ctx, 40,
		comparison{jobs, &measure{name: "as many bare bwrap", run: func(ctx context.Context) error { return many(ctx, sustained, clients, bwrap.run) }}, 2},
		comparison{creates, &measure{name: "as many bare bwrap", run: func(ctx context.Context) error { return many(ctx, burst, burst, bwrap.run) }}, 2})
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

// settle returns when the server has cleared away what was used, and has filled its pool again.
func (s *server) settle(ctx context.Context) error {
	for ; ; time.Sleep(5 * time.Millisecond) {
		folders, err := os.ReadDir(s.state.Path("sandboxes"))
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		} else if len(folders) > spares {
			continue
		}
		if full, err := s.poolIsFull(ctx); full || err != nil {
			return err
		}
	}
}

func (s *server) poolIsFull(ctx context.Context) (bool, error) {
	metrics, err := s.admin.Metrics(ctx)
	if err != nil {
		return false, err
	}
	defer metrics.Close()
	text, err := io.ReadAll(metrics)
	return bytes.Contains(text, fmt.Appendf(nil, "\nsublet_pool_spares %d\n", spares)), err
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
