package client

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// CreateProject makes a project.
func (c *Client) CreateProject(ctx context.Context, r api.InProject) (api.Project, error) {
	return call[api.Project](ctx, c, "POST /v1/projects", r)
}

// ListProjects lists projects.
func (c *Client) ListProjects(ctx context.Context, r api.Page) (api.List[api.Project], error) {
	return call[api.List[api.Project]](ctx, c, "GET /v1/projects", r)
}

// GetProject returns a project.
func (c *Client) GetProject(ctx context.Context, r api.InProject) (api.Project, error) {
	return call[api.Project](ctx, c, "GET "+projectPath, r)
}

// DeleteProject deletes a project.
func (c *Client) DeleteProject(ctx context.Context, r api.DeleteProjectRequest) (api.Project, error) {
	return call[api.Project](ctx, c, "DELETE "+projectPath, r)
}

// SetDefaults replaces a project's defaults.
func (c *Client) SetDefaults(ctx context.Context, r api.SetDefaultsRequest) (api.Defaults, error) {
	return call[api.Defaults](ctx, c, "PUT "+projectPath+"/defaults", r)
}

// SetLimits replaces a project's limits.
func (c *Client) SetLimits(ctx context.Context, r api.SetLimitsRequest) (api.Limits, error) {
	return call[api.Limits](ctx, c, "PUT "+projectPath+"/limits", r)
}

// SetNetwork replaces a project's network policy.
func (c *Client) SetNetwork(ctx context.Context, r api.SetNetworkRequest) (api.Network, error) {
	return call[api.Network](ctx, c, "PUT "+projectPath+"/network", r)
}

// CreateToken issues a token.
func (c *Client) CreateToken(ctx context.Context, r api.CreateTokenRequest) (api.IssuedToken, error) {
	return call[api.IssuedToken](ctx, c, "POST "+projectPath+"/tokens", r)
}

// ListTokens lists a project's tokens.
func (c *Client) ListTokens(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Token], error) {
	return call[api.List[api.Token]](ctx, c, "GET "+projectPath+"/tokens", r)
}

// RevokeToken revokes a token.
func (c *Client) RevokeToken(ctx context.Context, r api.RevokeTokenRequest) (api.RevokedToken, error) {
	return call[api.RevokedToken](ctx, c, "DELETE "+projectPath+"/tokens/{token_id}", r)
}

// SetGrant gives a grant, or replaces its terms.
func (c *Client) SetGrant(ctx context.Context, r api.SetGrantRequest) (api.Grant, error) {
	return call[api.Grant](ctx, c, "PUT "+projectPath+"/grants/{grant}", r)
}

// ListGrants lists a project's grants.
func (c *Client) ListGrants(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Grant], error) {
	return call[api.List[api.Grant]](ctx, c, "GET "+projectPath+"/grants", r)
}

// DeleteGrant takes a grant away.
func (c *Client) DeleteGrant(ctx context.Context, r api.InGrant) (api.Grant, error) {
	return call[api.Grant](ctx, c, "DELETE "+projectPath+"/grants/{grant}", r)
}

// SetSecret stores a secret.
func (c *Client) SetSecret(ctx context.Context, r api.SetSecretRequest) (api.Secret, error) {
	return call[api.Secret](ctx, c, "PUT "+projectPath+"/secrets/{service}/{key}", r)
}

// ListSecrets lists a project's secrets.
func (c *Client) ListSecrets(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Secret], error) {
	return call[api.List[api.Secret]](ctx, c, "GET "+projectPath+"/secrets", r)
}

// DeleteSecret deletes a secret.
func (c *Client) DeleteSecret(ctx context.Context, r api.InSecret) (api.Secret, error) {
	return call[api.Secret](ctx, c, "DELETE "+projectPath+"/secrets/{service}/{key}", r)
}

// ListEvents lists a project's audit events.
func (c *Client) ListEvents(ctx context.Context, r api.ListEventsRequest) (api.List[api.Event], error) {
	return call[api.List[api.Event]](ctx, c, "GET "+projectPath+"/audit", r)
}

// RotateKey replaces the master key.
func (c *Client) RotateKey(ctx context.Context) (api.RotatedKey, error) {
	return call[api.RotatedKey](ctx, c, "POST /v1/server/rotate-key", struct{}{})
}

// Backup returns an archive of the database and the workspaces.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return download(ctx, c, "GET /v1/server/backup", struct{}{})
}

// GetSecret describes a secret.
func (c *Client) GetSecret(ctx context.Context, r api.InSecret) (api.Secret, error) {
	return call[api.Secret](ctx, c, "GET "+projectPath+"/secrets/{service}/{key}", r)
}

// SetSSHHost declares an SSH host.
func (c *Client) SetSSHHost(ctx context.Context, r api.SetSSHHostRequest) (api.SSHHost, error) {
	return call[api.SSHHost](ctx, c, "PUT "+projectPath+"/ssh-hosts/{host_ref}", r)
}

// ListSSHHosts lists a project's SSH hosts.
func (c *Client) ListSSHHosts(ctx context.Context, r api.ListInProjectRequest) (api.List[api.SSHHost], error) {
	return call[api.List[api.SSHHost]](ctx, c, "GET "+projectPath+"/ssh-hosts", r)
}

// DeleteSSHHost deletes an SSH host.
func (c *Client) DeleteSSHHost(ctx context.Context, r api.InSSHHost) (api.SSHHost, error) {
	return call[api.SSHHost](ctx, c, "DELETE "+projectPath+"/ssh-hosts/{host_ref}", r)
}

// SetRecipe adds a recipe to a project.
func (c *Client) SetRecipe(ctx context.Context, r api.SetRecipeRequest) (api.Recipe, error) {
	return call[api.Recipe](ctx, c, "PUT "+projectPath+"/recipes/{name}", r)
}

// DeleteRecipe deletes a recipe that was added.
func (c *Client) DeleteRecipe(ctx context.Context, r api.InRecipe) (api.Recipe, error) {
	return call[api.Recipe](ctx, c, "DELETE "+projectPath+"/recipes/{name}", r)
}
