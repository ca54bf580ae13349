// Package intercept lets a sandbox use a secret over HTTPS without holding it.
//
// A [Proxy] ends the sandbox's TLS, replaces placeholders in a request with values, sets
// the headers of a rule, and passes the request on to the real server, which it verifies. In the
// reply it turns values back into placeholders or marks. Nothing here logs: an error can quote a reply.
package intercept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

const (
	// maxRequests bounds a sandbox's requests in progress, each of which has buffers. More wait.
	maxRequests    = 128
	maxHeaderBytes = 256 << 10
	// maxServerConnections bounds the real connections behind one of the sandbox's, which HTTP/2 can multiply.
	maxServerConnections = 8
	handshakeTimeout     = 30 * time.Second
)

// A Proxy serves one sandbox.
type Proxy struct {
	authority *Authority
	additions func(egress.Destination) (Additions, error)
	turns     chan struct{}
}

// NewProxy returns a proxy that asks for the additions at each request, so that a change holds at once.
// The sandbox is told the message of an [api.Error], and of no other.
func NewProxy(authority *Authority, additions func(egress.Destination) (Additions, error)) *Proxy {
	return &Proxy{authority, additions, make(chan struct{}, maxRequests)}
}

// A session is one connection of the sandbox.
type session struct {
	*Proxy
	to        egress.Destination
	transport *http.Transport
	silent    *log.Logger
}

// For returns what serves a connection to a destination.
func (p *Proxy) For(to egress.Destination) egress.Interceptor {
	return func(inside net.Conn, dial func() (net.Conn, error)) {
		s := &session{Proxy: p, to: to, silent: log.New(io.Discard, "", 0), transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial() },
			ForceAttemptHTTP2: true, DisableCompression: true, MaxConnsPerHost: maxServerConnections,
			TLSHandshakeTimeout: handshakeTimeout, ExpectContinueTimeout: time.Second, IdleConnTimeout: time.Minute,
			MaxResponseHeaderBytes: maxHeaderBytes, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
		}}
		defer s.transport.CloseIdleConnections()
		server := &http.Server{
			Handler: s, TLSConfig: &tls.Config{GetCertificate: s.certificate}, ErrorLog: s.silent,
			ReadHeaderTimeout: handshakeTimeout, MaxHeaderBytes: maxHeaderBytes,
		}
		_ = server.ServeTLS(newSoleListener(inside), "", "") // it returns when the connection has closed
	}
}

func (s *session) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if egress.Canonical(hello.ServerName) != s.to.Name {
		return nil, errors.New("the TLS name is not the one that was connected to")
	}
	return s.authority.issue(s.to.Host())
}

// isOurs reports whether a Host header names the destination. A server that many
// sites share would otherwise take a value to whichever the sandbox named.
func (s *session) isOurs(host string) bool {
	named, ok := egress.ParseDestination(host)
	if named.Port == 0 {
		named.Port = s.to.Port
	}
	return ok && named == s.to
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.isOurs(r.Host) || r.Method == http.MethodConnect {
		http.Error(w, "sublet: the Host header must name "+s.to.String()+", to which this connection was made",
			http.StatusMisdirectedRequest)
		return
	}
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-r.Context().Done():
		return
	}
	additions, err := s.additions(s.to)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		http.Error(w, "sublet: "+refusal.Message, http.StatusBadGateway)
		return
	} else if err != nil {
		http.Error(w, "sublet: the server cannot read its secrets; its log tells the operator why",
			http.StatusBadGateway)
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // a server may answer before it has read all
	x := &exchange{additions: additions, transport: s.transport}
	(&httputil.ReverseProxy{
		Transport: x, ErrorLog: s.silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = "https"
			p.Out.URL.Host = s.to.String()
			p.Out.URL.RawQuery = p.In.URL.RawQuery
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			message := "sublet: no answer from " + s.to.String() + ": " + x.hide(err.Error())
			if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
				message += "; an operator can start the server with SSL_CERT_FILE naming that authority"
			}
			http.Error(w, message, http.StatusBadGateway)
		},
	}).ServeHTTP(w, r)
}

// A soleListener yields one connection, and ends when that does.
type soleListener struct {
	net.Conn
	next chan net.Conn
}

func newSoleListener(conn net.Conn) *soleListener {
	l := &soleListener{conn, make(chan net.Conn, 1)}
	l.next <- &watchedConn{conn, sync.OnceFunc(func() { close(l.next) })}
	return l
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *soleListener) Addr() net.Addr { return l.LocalAddr() }

type watchedConn struct {
	net.Conn
	closed func()
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
