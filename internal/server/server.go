// Package server wires Sublet's parts together and runs them.
package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/job"
	"github.com/sublet-sh/sublet/internal/core/lease"
	"github.com/sublet-sh/sublet/internal/core/process"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/core/repeat"
	"github.com/sublet-sh/sublet/internal/core/slots"
	"github.com/sublet-sh/sublet/internal/core/supply"
	"github.com/sublet-sh/sublet/internal/core/workspace"
	"github.com/sublet-sh/sublet/internal/host/diagnose"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/host/pool"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

type server struct {
	config Config
	machine
	store    *store.Store
	tokens   project.Tokens
	pool     *pool.Pool
	services op.Services
}

// Serve runs a server until it is told to stop, by a signal or a call. It calls
// ready with its URL once it answers. Sandboxes and jobs run on afterwards.
func Serve(config Config, ready func(url string)) error {
	if err := config.check(); err != nil {
		return err
	}
	s := &server{config: config}
	var err error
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
	listener, err := listen(ctx, config)
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.store, err = store.Open(ctx, config.State.Path("sublet.db")); err != nil {
		return err
	}
	defer s.store.Close()
	if err := s.start(ctx); err != nil {
		return diagnose.Explain(err)
	}
	defer s.pool.Close()
	go s.forgetOldKeys(ctx)
	return s.serveHTTP(ctx, listener, ready)
}

// start makes everything ready for the first call.
func (s *server) start(ctx context.Context) (err error) {
	folder := s.config.State
	if s.launcher, err = jail.NewLauncher(string(folder)); err != nil {
		return err
	}
	jails, err := s.launcher.AdoptAll(ctx)
	if err != nil {
		return err
	}
	if err := s.prepare(ctx, folder, s.config); err != nil {
		return err
	}
	if err := errors.Join(s.ensureTokens(ctx), s.wire()); err != nil {
		return err
	}
	if err := errors.Join(s.services.Sandboxes.Recover(ctx, jails), s.services.Jobs.Recover(ctx, jails)); err != nil {
		return err
	}
	for _, stray := range jails {
		s.pool.Discard(stray)
	}
	s.pool.Warm(s.spec())
	return nil
}

func (s *server) wire() error {
	s.pool = pool.New(s.launcher, s.config.Spares)
	from := &supply.Supply{Store: s.store, Pool: s.pool, Image: s.image, Space: s.space}
	logs := process.Logs{Folder: s.config.State.Path("logs"), Cap: s.config.LogCap}
	repeats := repeat.NewGuard(s.store)
	workspaces, err := workspace.Open(string(s.config.State), s.store, from)
	s.services.Workspaces = workspaces
	s.services.Sandboxes = &lease.Service{Store: s.store, Supply: from, Workspaces: workspaces, Repeats: repeats, Logs: logs, Slots: slots.New(s.config.MaxSandboxes)}
	s.services.Jobs = &job.Service{Store: s.store, Supply: from, Workspaces: workspaces, Repeats: repeats, Logs: logs, Slots: slots.New(s.config.MaxJobs), Paused: s.config.Paused}
	return errors.Join(err, os.MkdirAll(logs.Folder, 0o700))
}

// ensureTokens makes the default project, and issues its token and the admin's
// unless their files hold valid ones. So deleting a file replaces its token.
func (s *server) ensureTokens(ctx context.Context) error {
	s.tokens = project.Tokens{Store: s.store}
	if err := s.store.EnsureProject(project.Default); err != nil {
		return err
	}
	for name, owner := range map[string]string{state.AdminToken: "", project.Default: project.Default} {
		token, _ := s.config.State.Token(name)
		caller, err := s.tokens.Authenticate(ctx, token)
		if api.CodeOf(err) == api.Unauthenticated || err == nil && caller.Project != owner {
			if token, err = s.tokens.Issue(owner, name); err == nil {
				err = s.config.State.WriteToken(name, token)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) forgetOldKeys(ctx context.Context) {
	for hourly := time.Tick(time.Hour); ; {
		select {
		case <-hourly:
			if err := s.store.DeleteKeysBefore(time.Now().Add(-repeat.Lifetime)); err != nil {
				slog.Error("cannot delete old idempotency keys", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}
