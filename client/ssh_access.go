package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SSHAccess returns what an SSH client needs to log in to a sandbox. It is safe to repeat.
func (c *Client) SSHAccess(ctx context.Context, r api.SSHAccessRequest) (api.SSHAccess, error) {
	return repeat[api.SSHAccess](ctx, c, "POST "+projectPath+"/ssh-access", r)
}

// DialSSH returns a connection on which to speak SSH to a sandbox. The token has opened it, so it needs no key.
func (c *Client) DialSSH(ctx context.Context, r api.InSandbox) (Conn, error) {
	return c.upgrade(ctx, "GET "+sandboxPath+"/ssh", r, api.SSHProtocol)
}
