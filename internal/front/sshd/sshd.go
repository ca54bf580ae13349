// Package sshd serves SSH into sandboxes, which need no server of their own for it.
//
// A connection comes in one of two ways. A direct one comes to the API's port, and proves a key that has a ticket.
// A tunnel is an upgraded request, which a token has opened. Each is one call of connect_by_ssh,
// and each of its channels becomes further operations: a session is a process, and a forwarded port a tunnel.
package sshd

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// handshakeTimeout leaves a person the time to confirm the host key or to type a passphrase.
	handshakeTimeout = time.Minute
	// maxHandshakes bounds the direct connections that have not logged in. More are closed at once.
	maxHandshakes = 256
	// maxKeyOffers allows for an agent that holds many keys.
	maxKeyOffers = 32
)

// A Server speaks SSH. It is safe for concurrent use.
type Server struct {
	*front.Gate

	handshakes atomic.Int32
}

// A client is a connection that has logged in.
type client struct {
	*ssh.ServerConn
	channels <-chan ssh.NewChannel
	ticket   sshaccess.Ticket
	// account is the sandbox's user, or empty for the usual one.
	account string
}

// Serve is the body of connect_by_ssh.
func (s *Server) Serve(ctx context.Context, call op.Call, sandboxID string) error {
	if direct, ok := call.Stream.(*directClient); ok {
		direct.ticket.SandboxID = sandboxID
		s.serveChannels(ctx, call.Caller, direct.client)
		return nil
	}
	release, err := s.SSHAccess.Take(call.Project, sshaccess.Connections)
	if err != nil {
		return err
	}
	defer release()
	tunnel, err := call.Stream.Upgrade(api.SSHProtocol)
	if err != nil {
		return err
	}
	c, err := s.handshake(upgraded{stream: tunnel}, &ssh.ServerConfig{NoClientAuth: true})
	if err != nil {
		return api.Errorf(api.InvalidArgument, "the SSH handshake failed; the client's own messages say why")
	}
	defer c.Close()
	c.account = c.User()
	c.ticket = sshaccess.Ticket{
		SandboxID: sandboxID, TokenID: call.TokenID, Expires: time.Now().Add(sshaccess.MaxLifetime),
	}
	valid, stopWatching := s.SSHAccess.Watch(call.Caller, c.ticket)
	defer stopWatching()
	call.Valid = valid
	s.serveChannels(ctx, call.Caller, c)
	return context.Cause(valid)
}

// handshake closes the connection if it fails.
func (s *Server) handshake(conn net.Conn, config *ssh.ServerConfig) (*client, error) {
	config.ServerVersion = "SSH-2.0-Sublet"
	safe := ssh.SupportedAlgorithms() // the defaults still have SHA-1
	config.KeyExchanges = safe.KeyExchanges
	config.Ciphers = safe.Ciphers
	config.MACs = safe.MACs
	config.PublicKeyAuthAlgorithms = safe.PublicKeyAuths
	config.AddHostKey(s.SSHAccess.Keys.Host)
	timeout := time.AfterFunc(handshakeTimeout, func() { conn.Close() })
	defer timeout.Stop()
	established, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		conn.Close()
		return nil, err
	}
	// This answers keepalives, and refuses reverse forwarding.
	go ssh.DiscardRequests(requests)
	go keepAlive(established)
	return &client{ServerConn: established, channels: channels}, nil
}

// upgraded makes a tunnel the [net.Conn] that package ssh asks for. That package sets no deadline.
type upgraded struct {
	net.Conn
	stream duplex.Conn
}

func (u upgraded) Read(p []byte) (int, error)  { return u.stream.Read(p) }
func (u upgraded) Write(p []byte) (int, error) { return u.stream.Write(p) }
func (u upgraded) Close() error                { return u.stream.Close() }
func (upgraded) LocalAddr() net.Addr           { return &net.TCPAddr{} }
func (upgraded) RemoteAddr() net.Addr          { return &net.TCPAddr{} }
