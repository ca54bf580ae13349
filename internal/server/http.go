package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/front/peer"
	"github.com/sublet-sh/sublet/internal/front/sshd"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// shutdownGrace is how long calls in progress have to finish when the server stops.
	shutdownGrace = time.Second
	// lastAnswerGrace is how long the MCP calls that are left then have to say that they were cut off.
	lastAnswerGrace = 250 * time.Millisecond
	// maxConnections leaves descriptors for the sandboxes. More are closed at once.
	maxConnections = 16384
)

func (s *server) serveHTTP(ctx context.Context, ready func(url string)) error {
	var connections atomic.Int64
	gate := &front.Gate{Services: &s.services, MaxRate: s.config.MaxRate}
	routes := s.routes(gate)
	ssh := &sshd.Server{Gate: gate}
	s.services.SSH = ssh
	closing, announceClose := context.WithCancel(context.WithoutCancel(ctx))
	defer announceClose()
	s.services.Closing = closing
	go s.listeners.shared.sort(ssh.ServeDirect)
	web := &http.Server{
		Handler:           front.Identify(routes),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		// Strangers could fill the log with failed handshakes.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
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
	failed := make(chan error, 4)
	for _, listener := range s.listeners.forCalls() {
		go func() { failed <- web.Serve(listener) }()
	}
	if s.listeners.metrics != nil {
		go func() { failed <- s.serveMetrics() }()
	}
	// A server of their own, so that calls which wait for another node cannot use up its connections.
	nodes := &http.Server{
		Handler:        peer.Handler(&s.services, routes),
		MaxHeaderBytes: 2 * web.MaxHeaderBytes,
		IdleTimeout:    web.IdleTimeout,
		ErrorLog:       web.ErrorLog,
	}
	if m := s.services.Cluster; m != nil {
		go func() { failed <- nodes.Serve(m.Mesh) }()
	}
	slog.Info("serving", "url", url, "listen", s.listeners.public.Addr(), "state", s.config.State,
		"mode", s.Space.Mode, "writable_system", s.Host.WritableSystem, "version", s.config.Version)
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
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if errors.Join(web.Shutdown(stopping), nodes.Shutdown(stopping)) != nil {
		announceClose()
		answering, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastAnswerGrace)
		defer cancel()
		_ = web.Shutdown(answering) // what is left is closed
		return errors.Join(web.Close(), nodes.Close())
	}
	return nil
}

// serveMetrics answers without a token, so that Prometheus need not hold the admin's.
func (s *server) serveMetrics() error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", op.Prometheus)
		s.services.Metrics.Write(r.Context(), w)
	})
	edge := front.Edge{AnyName: !addressOf(s.listeners.metrics).Addr().Unmap().IsLoopback()}
	web := &http.Server{
		Handler: edge.Guard(routes), ReadTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	return web.Serve(s.listeners.metrics)
}
