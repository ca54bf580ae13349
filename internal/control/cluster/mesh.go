package cluster

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// MeshPath is where a node takes the connections of others.
	MeshPath         = "/node"
	meshProtocol     = "sublet-node"
	handshakeTimeout = 3 * time.Second
)

// ErrDial means that no connection was made, and so that nothing was sent.
var ErrDial = errors.New("cannot connect")

// A Mesh is one node's end.
// As a handler it takes connections, as a listener it yields them, and its transport makes them.
type Mesh struct {
	Transport *http.Transport

	config   *tls.Config
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

// NewMesh returns the mesh of those who have the same 32 bytes.
func NewMesh(secret []byte) (*Mesh, error) {
	key := ed25519.NewKeyFromSeed(secret)
	public, _ := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	if err != nil {
		return nil, err
	}
	m := &Mesh{accepted: make(chan net.Conn), closed: make(chan struct{}), config: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13,
		// The key itself is checked, in both directions, in place of a chain and a name.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("it has another master key")
			}
			return nil
		},
	}}
	// A listener's own certificate is for its public name, and the TLS within is what counts.
	plain := &net.Dialer{}
	secure := &tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	m.Transport = &http.Transport{
		DialContext: m.dialer(plain.DialContext), DialTLSContext: m.dialer(secure.DialContext),
		DisableCompression: true, MaxIdleConnsPerHost: 64,
		IdleConnTimeout: time.Minute, ExpectContinueTimeout: time.Second,
	}
	return m, nil
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (m *Mesh) dialer(outer dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		conn, err := outer(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrDial, err)
		}
		inner := tls.Client(conn, m.config)
		_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // if it is closed, the write says so
		err = askToUpgrade(conn, address)
		if err == nil {
			err = inner.HandshakeContext(ctx)
		}
		if err == nil {
			err = conn.SetDeadline(time.Time{})
		}
		if err != nil {
			conn.Close()
			return nil, fmt.Errorf("%w: %w", ErrDial, err)
		}
		return inner, nil
	}
}

func askToUpgrade(conn net.Conn, address string) error {
	const request = "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"
	if _, err := fmt.Fprintf(conn, request, MeshPath, address, meshProtocol); err != nil {
		return err
	}
	// The other side says no more until we do, so the buffer takes nothing of what follows.
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 4096)), nil)
	if err != nil {
		return err
	}
	reply.Body.Close()
	if reply.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("it answered %d, and is no node of a cluster", reply.StatusCode)
	}
	return nil
}

// ServeHTTP takes the connection of another node, and drops anyone else's.
func (m *Mesh) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != meshProtocol {
		http.Error(w, "this is for the other nodes of the cluster", http.StatusUnauthorized)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // if it is closed, the write says so
	const reply = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"
	_, err = fmt.Fprintf(conn, reply, meshProtocol)
	inner := tls.Server(conn, m.config)
	if err == nil {
		err = inner.HandshakeContext(context.WithoutCancel(r.Context()))
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return
	}
	select {
	case m.accepted <- inner:
	case <-m.closed:
		conn.Close()
	}
}

// Accept returns the next connection of a node that has proved itself.
func (m *Mesh) Accept() (net.Conn, error) {
	select {
	case conn := <-m.accepted:
		return conn, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

// Close stops the taking of connections.
func (m *Mesh) Close() error {
	m.closing.Do(func() { close(m.closed) })
	return nil
}

// Addr returns no real address, since the mesh has none of its own.
func (*Mesh) Addr() net.Addr { return &net.TCPAddr{} }
