package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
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
