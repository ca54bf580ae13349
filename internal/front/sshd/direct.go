package sshd

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/trace"
)

// refusalTimeout is how long a client has to open the channel on which it is told of a refusal.
const refusalTimeout = 5 * time.Second

var errNoTicket = errors.New("the name was not signed for this key")

// A directClient is the stream of a direct connection's call. It has none of the methods of a request's body.
type directClient struct {
	op.Stream
	*client
	server *Server
	holder project.Caller
	// fromNode says that another node has passed the connection on.
	fromNode bool
}

// ServeDirect serves a connection to the API's port that has begun as SSH, and closes it.
func (s *Server) ServeDirect(conn net.Conn) {
	defer conn.Close()
	ctx := trace.With(context.Background(), trace.NewID())
	defer recoverFault(ctx)
	d, err := s.logIn(ctx, conn)
	if err != nil {
		return
	}
	if err := d.connect(ctx); err != nil {
		d.refuse(op.Public(ctx, "connect_by_ssh", err))
	}
	conn.Close()
	for range d.channels { //nolint:revive // package ssh frees the connection only when these are taken
	}
}

func (s *Server) logIn(ctx context.Context, conn net.Conn) (*directClient, error) {
	defer s.handshakes.Add(-1)
	if s.handshakes.Add(1) > maxHandshakes {
		return nil, errors.New("too many handshakes")
	}
	keys := s.SSHAccess.Keys
	d := &directClient{server: s}
	var ticket sshaccess.Ticket
	config := &ssh.ServerConfig{MaxAuthTries: maxKeyOffers}
	// A client can offer a key that it does not hold, so this learns nothing and tells nothing.
	config.PublicKeyCallback = func(login ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if _, signed := keys.Verify(login.User(), key); !signed {
			return nil, errNoTicket
		}
		return &ssh.Permissions{}, nil
	}
	config.VerifiedPublicKeyCallback = func(
		login ssh.ConnMetadata, key ssh.PublicKey, permissions *ssh.Permissions, _ string,
	) (*ssh.Permissions, error) {
		var signed bool
		if ticket, signed = keys.Verify(login.User(), key); !signed {
			return nil, errNoTicket
		}
		holder, err := s.SSHAccess.Holder(ctx, ticket)
		if refusal := s.TurnAway(ctx, holder, err); refusal != nil {
			return nil, &ssh.BannerError{Err: refusal, Message: "sublet: " + refusal.Message + "\n"}
		}
		d.holder = holder
		d.fromNode = keys.IsNode(key)
		return permissions, nil
	}
	var err error
	if d.client, err = s.handshake(conn, config); err != nil {
		return nil, err
	}
	d.ticket = ticket
	return d, nil
}

// connect makes the connection's call, and returns when the connection has ended.
func (d *directClient) connect(ctx context.Context) error {
	s := d.server
	if refusal := s.Pace(d.holder); refusal != nil {
		return refusal
	}
	release, err := s.SSHAccess.Take(d.holder.Project, sshaccess.Connections)
	if err != nil {
		return err
	}
	defer release()
	valid, stopWatching := s.SSHAccess.Watch(d.holder, d.ticket)
	defer stopWatching()
	defer context.AfterFunc(valid, func() { d.Close() })()
	call := op.Call{Services: s.Services, Caller: d.holder}
	call.Valid = valid
	if d.ticket.SandboxID == "" {
		end, err := d.rentOwnSandbox(ctx, call)
		if err != nil {
			return err
		}
		defer end()
	}
	call.Stream = d
	_, err = op.Invoke[struct{}](ctx, call, "connect_by_ssh", api.InSandbox{SandboxID: d.ticket.SandboxID})
	return err
}

// refuse answers the client's first channel with the reason, since a client shows that to its user.
func (c *client) refuse(refusal *api.Error) {
	timeout := time.AfterFunc(refusalTimeout, func() { c.Close() })
	defer timeout.Stop()
	for channel := range c.channels {
		reject(channel, refusal)
	}
}
