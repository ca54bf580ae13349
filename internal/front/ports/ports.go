// Package ports passes HTTP and WebSocket requests on to the programs in sandboxes.
//
// It takes every request whose host is kept for ports, so no page that a sandbox
// serves shares an origin with a route of Sublet's.
package ports

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/port"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

type handler struct {
	*port.Service
	services *op.Services
	proxy    *httputil.ReverseProxy
}

// Handler serves the origins of ports, and leaves all other hosts to next.
func Handler(services *op.Services, next http.Handler) http.Handler {
	h := &handler{Service: services.Ports, services: services}
	h.proxy = &httputil.ReverseProxy{
		Rewrite: h.rewrite, ModifyResponse: confineCookies, ErrorHandler: h.reportFailure, FlushInterval: -1,
		ErrorLog: log.New(io.Discard, "", 0), // what an app does wrong is no news for the operator
		Transport: &http.Transport{
			DialContext: h.dial, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10,
			// The connection never leaves the sandbox's loopback, where nobody has a certificate worth checking.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, ExpectContinueTimeout: time.Second,
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if at, reserved := h.Locate(r.Host); reserved {
			h.serve(w, r, at)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, at api.InPort) {
	relayed, err := front.Relay(h.services, w, r, at.SandboxID)
	if relayed {
		return
	}
	var cookie *http.Cookie
	if err == nil {
		cookie, err = h.admit(r, at)
	}
	if err != nil && isPreflight(r) {
		h.answerPreflight(w, r, at)
		return
	}
	if cookie != nil {
		http.SetCookie(w, cookie)
	}
	if err == nil {
		var leave func()
		// For each request, since a connection outlasts a pause.
		if leave, err = h.Sandboxes.Visit(at.SandboxID); err == nil {
			defer leave()
		}
	}
	switch {
	case err != nil:
		refuse(w, r, at, op.Public(r.Context(), "visit a port", err))
	case cookie != nil && isNavigation(r):
		// The cookie takes over, and the token leaves the address bar, where the app's scripts could read it.
		clean := h.Origin(at)
		clean.Path, clean.RawPath, clean.RawQuery = r.URL.Path, r.URL.RawPath, withoutToken(r.URL.RawQuery)
		w.Header().Set("Cache-Control", "no-store")
		http.Redirect(w, r, clean.String(), http.StatusSeeOther)
	default:
		_ = http.NewResponseController(w).EnableFullDuplex() // an app may answer before it has read all
		ctx, cancel := h.whileAdmitted(r, at)
		defer cancel()
		h.proxy.ServeHTTP(w, r.WithContext(ctx))
	}
}

func (h *handler) rewrite(p *httputil.ProxyRequest) {
	p.SetXForwarded()
	if h.Secure() {
		p.Out.Header.Set("X-Forwarded-Proto", "https")
	}
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", p.In.Host, withoutToken(p.In.URL.RawQuery)
	removeCredentials(p.Out.Header)
	at, _ := h.Locate(p.In.Host)
	record, _ := h.Sandboxes.Live(at.SandboxID)
	number := strconv.Itoa(at.Port)
	if record.Ports.Host != "" {
		p.Out.Host = strings.ReplaceAll(record.Ports.Host, "${PORT}", number)
	}
	if slices.Contains(record.Ports.HTTPSPorts, number) {
		p.Out.URL.Scheme = "https"
	}
}

func (h *handler) dial(ctx context.Context, _, host string) (net.Conn, error) {
	at, _ := h.Locate(host)
	return h.Sandboxes.Dial(ctx, at)
}
