package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// listeners are the server's sockets.
type listeners struct {
	public net.Listener
	// shared is public's socket, on which SSH is served too.
	shared *sharedListener
	// local is where the CLI on this machine connects. With TLS it is a second, plain
	// one on loopback, since a certificate is for a name that the CLI cannot know.
	local net.Listener
	// metrics is nil unless the operator has asked for it.
	metrics net.Listener
}

func listen(ctx context.Context, config Config) (l listeners, err error) {
	l, err = listenForCalls(ctx, config)
	if err != nil || config.MetricsListen == "" {
		return l, err
	}
	if l.metrics, err = listenAt(ctx, config.MetricsListen, false); err != nil {
		l.close()
		return l, fmt.Errorf("%w; choose another address with --metrics-listen", err)
	}
	slog.Info("serving metrics", "listen", l.metrics.Addr())
	return l, nil
}

func listenForCalls(ctx context.Context, config Config) (l listeners, err error) {
	pair := &keyPair{certificateFile: config.TLSCertificate, keyFile: config.TLSKey}
	if config.TLSCertificate != "" {
		if err := pair.load(); err != nil {
			return l, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	if l.public, err = listenAt(ctx, config.Listen, config.AnyPort); err != nil {
		return l, fmt.Errorf("%w; choose another address with --listen", err)
	}
	l.shared = share(l.public)
	l.public = l.shared
	l.local = l.public
	if config.TLSCertificate == "" {
		if !l.onLoopback() && !config.PlainHTTP {
			l.public.Close()
			return l, fmt.Errorf("--listen %s is beyond loopback, "+
				"where tokens and secrets would cross the network in clear; "+
				"pass --tls-cert and --tls-key, or --plain-http if a proxy ends TLS for it", config.Listen)
		}
		return l, nil
	}
	// Only HTTP/1.1, in which a connection can be upgraded.
	l.public = tls.NewListener(l.public, &tls.Config{GetCertificate: pair.current, NextProtos: []string{"http/1.1"}})
	if l.local, err = listenAt(ctx, "127.0.0.1:0", false); err != nil {
		l.public.Close()
	}
	return l, err
}

func listenAt(ctx context.Context, address string, anyPort bool) (net.Listener, error) {
	var network net.ListenConfig
	listener, err := network.Listen(ctx, "tcp", address)
	// A child that a killed server had just forked holds its socket until it executes.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && !anyPort && tries < 40; tries++ {
		time.Sleep(50 * time.Millisecond)
		listener, err = network.Listen(ctx, "tcp", address)
	}
	if errors.Is(err, syscall.EADDRINUSE) && anyPort {
		host, _, _ := net.SplitHostPort(address)
		listener, err = network.Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	}
	return listener, err
}

func (l listeners) forCalls() []net.Listener {
	return slices.Compact([]net.Listener{l.public, l.local})
}

func (l listeners) all() []net.Listener {
	return slices.DeleteFunc(append(l.forCalls(), l.metrics), func(each net.Listener) bool { return each == nil })
}

func (l listeners) close() {
	for _, listener := range l.all() {
		listener.Close()
	}
}

func (l listeners) ports() (ports []uint16) {
	for _, listener := range l.all() {
		ports = append(ports, addressOf(listener).Port())
	}
	return ports
}

func (l listeners) onLoopback() bool { return addressOf(l.public).Addr().Unmap().IsLoopback() }

func addressOf(listener net.Listener) netip.AddrPort {
	address, _ := listener.Addr().(*net.TCPAddr)
	return address.AddrPort()
}

// localURL returns the URL at which a client on this machine reaches the server.
func (l listeners) localURL() string {
	address := addressOf(l.local)
	host := address.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return "http://" + netip.AddrPortFrom(host, address.Port()).String()
}
