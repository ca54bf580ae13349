// Package server wires Sublet's parts together and runs them.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/sublet-sh/sublet/internal/core/uplink"
	"github.com/sublet-sh/sublet/internal/core/vault"
	"github.com/sublet-sh/sublet/internal/host/diagnose"
	"github.com/sublet-sh/sublet/internal/host/pool"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

type server struct {
	config Config
	machine
	store     *store.Store
	pool      *pool.Pool
	links     *uplink.Service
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
	if s.space, err = enter(config); err != nil {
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
	key, err := findKey(ctx, config.State)
	if err != nil {
		return err
	}
	if s.listeners, err = listen(ctx, config); err != nil {
		return err
	}
	defer s.listeners.close()
	if s.store, err = store.Open(ctx, config.State.Path(state.Database)); err != nil {
		return err
	}
	defer s.store.Close()
	if s.services.Vault, err = vault.Open(ctx, s.store, key); err != nil {
		return err
	}
	err = s.open(string(config.State), config)
	defer s.cgroups.Close()
	if err == nil {
		err = s.start(ctx)
	}
	if err != nil {
		return diagnose.Explain(err)
	}
	defer s.pool.Close()
	defer s.links.Close()
	go s.services.Administration.Retention.Run(ctx)
	go s.services.Monitor.Run(ctx)
	go s.services.Catalog.Run(ctx)
	go s.services.Sandboxes.Sample(ctx)
	return s.serveHTTP(ctx, ready)
}

// findKey comes before all that writes, so that a start with the wrong key changes nothing.
func findKey(ctx context.Context, folder state.Folder) (vault.Found, error) {
	check, err := store.KeyCheck(ctx, folder.Path(state.Database))
	if err != nil {
		return vault.Found{}, fmt.Errorf("reading %s: %w", folder.Path(state.Database), err)
	}
	return vault.Keys{State: folder, Given: os.Getenv(vault.KeyVariable), Old: os.Getenv(vault.OldKeyVariable)}.Find(check)
}

// start makes everything ready for the first call.
func (s *server) start(ctx context.Context) (err error) {
	folder := s.config.State
	jails, err := s.launcher.AdoptAll(ctx)
	if err != nil {
		return err
	}
	if err := s.prepare(ctx, folder, s.config); err != nil {
		return err
	}
	if err := s.wire(); err != nil {
		return err
	}
	s.services.Monitor.Look()
	admin := s.services.Administration
	if err := errors.Join(s.ensureTokens(ctx), admin.ApplyLimits(ctx), admin.Retention.Keep(ctx, s.config.Keep)); err != nil {
		return err
	}
	if err := errors.Join(s.services.Sandboxes.Recover(ctx, jails), s.services.Jobs.Recover(ctx, jails)); err != nil {
		return err
	}
	for _, stray := range jails {
		s.pool.Discard(stray)
	}
	s.pool.Warm(s.spec())
	return s.services.Workspaces.DropTemporary(ctx)
}
