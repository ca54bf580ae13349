package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SetSSHHost declares a host for [Client.RunSSH], or replaces one. It is safe to repeat.
func (c *Client) SetSSHHost(ctx context.Context, r api.SetSSHHostRequest) (api.SSHHost, error) {
	return repeat[api.SSHHost](ctx, c, "PUT "+projectPath+"/ssh-hosts/{host_ref}", r)
}

// ListSSHHosts returns a page of a project's SSH hosts.
func (c *Client) ListSSHHosts(ctx context.Context, r api.ListInProjectRequest) (api.List[api.SSHHost], error) {
	return call[api.List[api.SSHHost]](ctx, c, "GET "+projectPath+"/ssh-hosts", r)
}

// GetSSHHost returns an SSH host.
func (c *Client) GetSSHHost(ctx context.Context, r api.InSSHHost) (api.SSHHost, error) {
	return call[api.SSHHost](ctx, c, "GET "+projectPath+"/ssh-hosts/{host_ref}", r)
}

// DeleteSSHHost deletes an SSH host.
func (c *Client) DeleteSSHHost(ctx context.Context, r api.InSSHHost) (api.SSHHost, error) {
	return call[api.SSHHost](ctx, c, "DELETE "+projectPath+"/ssh-hosts/{host_ref}", r)
}

// RunSSH starts a job on an SSH host. It is safe to repeat, by its idempotency key.
func (c *Client) RunSSH(ctx context.Context, r api.SSHRunRequest) (api.Job, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Job](ctx, c, "POST "+projectPath+"/ssh", r)
}
