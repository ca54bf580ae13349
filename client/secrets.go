package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SetSecret stores a secret, or replaces one along with its Hosts and Sealed. It is safe to repeat.
func (c *Client) SetSecret(ctx context.Context, r api.SetSecretRequest) (api.Secret, error) {
	return repeat[api.Secret](ctx, c, "PUT "+projectPath+"/secrets/{service}/{key}", r)
}

// ListSecrets returns a page of the records of a project's secrets.
func (c *Client) ListSecrets(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Secret], error) {
	return call[api.List[api.Secret]](ctx, c, "GET "+projectPath+"/secrets", r)
}

// GetSecret returns the record of a secret. No call returns a value.
func (c *Client) GetSecret(ctx context.Context, r api.InSecret) (api.Secret, error) {
	return call[api.Secret](ctx, c, "GET "+projectPath+"/secrets/{service}/{key}", r)
}

// DeleteSecret deletes a secret.
func (c *Client) DeleteSecret(ctx context.Context, r api.InSecret) (api.Secret, error) {
	return call[api.Secret](ctx, c, "DELETE "+projectPath+"/secrets/{service}/{key}", r)
}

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
