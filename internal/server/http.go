package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/front/mcp"
	"github.com/sublet-sh/sublet/internal/front/ports"
	"github.com/sublet-sh/sublet/internal/front/rest"
)

// drainPatience is how long calls in progress have to finish when the server stops.
const drainPatience = time.Second

func listen(ctx context.Context, config Config) (net.Listener, error) {
	var network net.ListenConfig
	listener, err := network.Listen(ctx, "tcp", config.Listen)
	// A child that a killed server had just forked holds its socket until it executes.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && !config.AnyPort && tries < 40; tries++ {
		time.Sleep(50 * time.Millisecond)
		listener, err = network.Listen(ctx, "tcp", config.Listen)
	}
	if errors.Is(err, syscall.EADDRINUSE) && config.AnyPort {
		host, _, _ := net.SplitHostPort(config.Listen)
		listener, err = network.Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

func addressOf(listener net.Listener) netip.AddrPort {
	address, _ := listener.Addr().(*net.TCPAddr)
	return address.AddrPort()
}

// localURL returns the URL at which a client on this machine reaches a listener.
func localURL(listener net.Listener) string {
	address := addressOf(listener)
	host := address.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return "http://" + netip.AddrPortFrom(host, address.Port()).String()
}

func (s *server) serveHTTP(ctx context.Context, listener net.Listener, ready func(url string)) error {
	web := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	url := localURL(listener)
	if err := s.config.State.Announce(url); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	slog.Info("serving", "url", url, "state", s.config.State, "mode", s.space.Mode, "writable_system", s.image.WritableSystem, "version", s.config.Version)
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
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("/mcp", front.Authenticated(&s.services, mcp.Handler(&s.services, s.config.Version)))
	rest.Register(mux, &s.services, s.config.Version)

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		front.WriteError(w, api.Errorf(api.PermissionDenied, "a web page of another origin may not call this server; call it from a program"))
	}))
	return ports.Handler(&s.services, origins.Handler(mux))
}

func (s *server) health(w http.ResponseWriter, r *http.Request) {
	if errors.Join(s.store.Ping(r.Context()), s.pool.Check(r.Context(), s.spec())) != nil {
		front.WriteError(w, api.Errorf(api.Unavailable, `the server cannot run commands; its log and "sublet doctor" tell the operator why`))
		return
	}
	front.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
