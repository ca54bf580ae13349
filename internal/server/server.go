// Package server wires Sublet's parts together and runs them.
package server

import (
	"context"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/diagnose"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

type server struct {
	config Config
	machine
	store     *store.Store
	listeners listeners
	public    []*url.URL
	services  op.Services
}

// Serve runs a server until it is told to stop, by a signal or a call. It calls
// ready with its URL once it answers. Sandboxes and jobs run on afterwards.
func Serve(config Config, ready func(url string)) error {
	if err := config.check(); err != nil {
		return err
	}
	slog.SetDefault(trace.NewLogger(os.Stderr, config.LogLevel, config.LogFormat == "json"))
	s := &server{config: config}
	var err error
	if s.public, err = config.publicURLs(); err != nil {
		return err
	}
	if s.Space, err = enter(config); err != nil {
		return diagnose.Explain(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	s.services.Stop = stop

	lock, err := config.State.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := s.checkTakeover(ctx); err != nil {
		return err
	}
	if err := capacity.MakeRoomToStart(string(config.State)); err != nil {
		return err
	}
	if s.listeners, err = listen(ctx, config); err != nil {
		return err
	}
	defer s.listeners.close()
	if err := s.openRecords(ctx); err != nil {
		return err
	}
	defer s.store.Close()
	err = s.open(config.State, config)
	defer s.cgroups.Close()
	if err == nil {
		err = s.start(ctx)
	}
	if err != nil {
		return diagnose.Explain(err)
	}
	defer s.sandboxes.Close()
	defer s.sandboxes.Network.Close()
	// These go on through a drain.
	running, end := context.WithCancel(context.Background())
	defer end()
	go s.services.Administration.Retention.Run(running)
	go s.services.Monitor.Run(running)
	go s.services.Catalog.Run(running)
	go s.services.Workspaces.Drafts.Run(running)
	go s.services.Sandboxes.Sample(running)
	if s.services.Cluster != nil {
		return s.serveAsNode(ctx, ready)
	}
	return s.serveHTTP(ctx, ready)
}

// start makes everything ready for the first call.
func (s *server) start(ctx context.Context) (err error) {
	defer s.services.Cluster.KeepAlive(ctx)()
	if err := s.sandboxes.Discover(ctx); err != nil {
		return err
	}
	if err := s.prepare(s.config.State, s.config); err != nil {
		return err
	}
	if err := s.wire(ctx); err != nil {
		return err
	}
	all := &s.services
	all.Monitor.Look()
	for _, step := range []func(context.Context) error{
		s.ensureTokens,
		all.Administration.ApplyLimits,
		func(ctx context.Context) error { return all.Administration.Retention.Keep(ctx, s.config.Keep) },
		all.Sandboxes.Recover,
		all.Jobs.Recover,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	s.sandboxes.DiscardOrphans()
	first := s.spec()
	usual, err := all.Provisioner.Spec(ctx, project.Default) // which may have been deleted
	if err == nil && all.Provisioner.CheckIsolation(usual.Isolation) == nil {
		first.Isolation = usual.Isolation
	}
	s.sandboxes.Warm(first)
	return s.services.Workspaces.DropTemporary(ctx)
}
