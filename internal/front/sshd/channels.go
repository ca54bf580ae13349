package sshd

import (
	"context"
	"log/slog"
	"runtime/debug"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/op"
)

// serveChannels returns when the connection has ended. It closes the connection when the holder's access ends.
func (s *Server) serveChannels(ctx context.Context, holder project.Caller, c *client) {
	// A request's context says nothing of its connection once that is upgraded.
	ctx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(holder.Valid, func() { c.Close() })()
	s.eachChannel(ctx, holder, c, func(channel ssh.NewChannel) error {
		caller, err := s.SSHAccess.Holder(ctx, c.ticket) // for the grants and defaults of now
		if err != nil {
			return err
		}
		call := op.Call{Services: s.Services, Caller: caller}
		switch channel.ChannelType() {
		case "session":
			return serveSession(ctx, call, c, channel)
		case "direct-tcpip":
			return forwardPort(ctx, call, c, channel)
		default:
			return api.Errorf(api.Unsupported, "Sublet serves only sessions, and forwarding to a sandbox's TCP ports")
		}
	})
}

// eachChannel calls serve for each channel that is within the project's limits, until the connection ends.
// An error of serve rejects the channel.
func (s *Server) eachChannel(ctx context.Context, holder project.Caller, c *client, serve func(ssh.NewChannel) error) {
	for channel := range c.channels {
		if refusal := s.Pace(holder); refusal != nil {
			reject(channel, refusal)
			continue
		}
		release, err := s.SSHAccess.Take(holder.Project, sshaccess.Channels)
		if err != nil {
			reject(channel, op.Public(ctx, "connect_by_ssh", err))
			continue
		}
		go func() {
			defer release()
			defer recoverFault(ctx)
			if err := serve(channel); err != nil {
				reject(channel, op.Public(ctx, "connect_by_ssh", err))
				c.closeIfSandboxEnded(err)
			}
		}()
	}
}

// closeIfSandboxEnded keeps a client that shares one connection among its commands from holding on to a useless one.
func (c *client) closeIfSandboxEnded(err error) {
	if api.CodeOf(err) == api.SandboxEnded {
		c.Close()
	}
}

func reject(channel ssh.NewChannel, refusal *api.Error) {
	reason := ssh.Prohibited
	switch refusal.Code {
	case api.Unavailable:
		reason = ssh.ConnectionFailed
	case api.QuotaExceeded:
		reason = ssh.ResourceShortage
	}
	_ = channel.Reject(reason, refusal.Message) // the client may have left
}

// recoverFault makes a panic cost only its own connection or channel.
func recoverFault(ctx context.Context) {
	if fault := recover(); fault != nil {
		slog.ErrorContext(ctx, "an SSH connection failed", "panic", fault, "stack", string(debug.Stack()))
	}
}
