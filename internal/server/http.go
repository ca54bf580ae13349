package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/front/e2b"
	"github.com/sublet-sh/sublet/internal/front/mcp"
	"github.com/sublet-sh/sublet/internal/front/ports"
	"github.com/sublet-sh/sublet/internal/front/rest"
)

const (
	// drainPatience is how long calls in progress have to finish when the server stops.
	drainPatience = time.Second
	// maxConnections leaves descriptors for the sandboxes. More are closed at once.
	maxConnections = 16384
)

func (s *server) serveHTTP(ctx context.Context, ready func(url string)) error {
	var connections atomic.Int64
	web := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // strangers could fill the log with failed handshakes
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				connections.Add(-1)
			} else if state == http.StateNew && connections.Add(1) > maxConnections {
				conn.Close()
			}
		},
	}
	url := s.listeners.localURL()
	if err := s.config.State.Announce(url); err != nil {
		return err
	}
	failed := make(chan error, 2)
	for _, listener := range s.listeners.all() {
		go func() { failed <- web.Serve(listener) }()
	}
	slog.Info("serving", "url", url, "listen", s.listeners.public.Addr(), "state", s.config.State, "mode", s.space.Mode, "writable_system", s.image.WritableSystem, "version", s.config.Version)
	if s.cgroups.Lack != "" {
		slog.Warn(`some limits of sandboxes are not enforced; see "sublet doctor"`, "because", s.cgroups.Lack)
	}
	ready(url)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	slog.Info("stopping")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainPatience)
	defer cancel()
	if web.Shutdown(drain) != nil {
		return web.Close()
	}
	return nil
}

func (s *server) routes() http.Handler {
	gate, calls := &front.Gate{Services: &s.services, MaxRate: s.config.MaxRate}, http.NewServeMux()
	calls.Handle("/mcp", gate.Authenticated(mcp.Handler(gate, s.config.Version)))
	rest.Register(calls, gate, s.config.Version)
	signedFiles := e2b.Register(calls, gate)
	// Beyond loopback a server has names that it cannot know, unless it is told.
	edge := front.Edge{Public: s.public, AnyName: !s.listeners.onLoopback() && s.public == nil}
	all := http.NewServeMux()
	all.HandleFunc("GET /healthz", s.health)
	all.Handle("/files", signedFiles(edge.Guard(calls)))
	all.Handle("/", edge.Guard(calls))
	return front.Finish(front.Recover(ports.Handler(&s.services, all)))
}

func (s *server) health(w http.ResponseWriter, r *http.Request) {
	if errors.Join(s.store.Ping(r.Context()), s.pool.Check(r.Context(), s.spec())) != nil {
		front.WriteError(w, api.Errorf(api.Unavailable, `the server cannot run commands; its log and "sublet doctor" tell the operator why`))
		return
	}
	front.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
