package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// Overview tells a project's token what it can use: grants, secrets, hosts, workspaces and recipes.
func (c *Client) Overview(ctx context.Context, r api.InProject) (api.Overview, error) {
	return call[api.Overview](ctx, c, "GET "+projectPath+"/executor", r)
}

// CreateProject makes a project, which has no grants, tokens or allowed hosts yet.
func (c *Client) CreateProject(ctx context.Context, r api.InProject) (api.Project, error) {
	return call[api.Project](ctx, c, "POST /v1/projects", r)
}

// ListProjects returns a page of the projects.
func (c *Client) ListProjects(ctx context.Context, r api.Page) (api.List[api.Project], error) {
	return call[api.List[api.Project]](ctx, c, "GET /v1/projects", r)
}

// GetProject returns a project with its settings.
func (c *Client) GetProject(ctx context.Context, r api.InProject) (api.Project, error) {
	return call[api.Project](ctx, c, "GET "+projectPath, r)
}

// DeleteProject deletes a project and all that it owns, but for its audit trail.
func (c *Client) DeleteProject(ctx context.Context, r api.DeleteProjectRequest) (api.Project, error) {
	return call[api.Project](ctx, c, "DELETE "+projectPath, r)
}

// GetDefaults returns a project's defaults.
func (c *Client) GetDefaults(ctx context.Context, r api.InProject) (api.Defaults, error) {
	return call[api.Defaults](ctx, c, "GET "+projectPath+"/defaults", r)
}

// SetDefaults replaces a project's defaults. It is safe to repeat.
func (c *Client) SetDefaults(ctx context.Context, r api.SetDefaultsRequest) (api.Defaults, error) {
	return repeat[api.Defaults](ctx, c, "PUT "+projectPath+"/defaults", r)
}

// ClearDefaults gives a project the defaults of a new one. It is safe to repeat.
func (c *Client) ClearDefaults(ctx context.Context, r api.InProject) (api.Defaults, error) {
	return repeat[api.Defaults](ctx, c, "DELETE "+projectPath+"/defaults", r)
}

// GetLimits returns a project's limits.
func (c *Client) GetLimits(ctx context.Context, r api.InProject) (api.Limits, error) {
	return call[api.Limits](ctx, c, "GET "+projectPath+"/limits", r)
}

// SetLimits changes the limits that are not nil, and with Clear lifts the others. It is safe to repeat.
func (c *Client) SetLimits(ctx context.Context, r api.SetLimitsRequest) (api.Limits, error) {
	return repeat[api.Limits](ctx, c, "PUT "+projectPath+"/limits", r)
}

// ClearLimits gives a project the limits of a new one. It is safe to repeat.
func (c *Client) ClearLimits(ctx context.Context, r api.InProject) (api.Limits, error) {
	return repeat[api.Limits](ctx, c, "DELETE "+projectPath+"/limits", r)
}

// GetNetwork returns a project's network policy.
func (c *Client) GetNetwork(ctx context.Context, r api.InProject) (api.Network, error) {
	return call[api.Network](ctx, c, "GET "+projectPath+"/network", r)
}

// SetNetwork replaces a project's network policy. It is safe to repeat.
func (c *Client) SetNetwork(ctx context.Context, r api.SetNetworkRequest) (api.Network, error) {
	return repeat[api.Network](ctx, c, "PUT "+projectPath+"/network", r)
}

// UpdateNetwork changes the parts of a project's network policy that are not nil. It is safe to repeat.
func (c *Client) UpdateNetwork(ctx context.Context, r api.UpdateNetworkRequest) (api.Network, error) {
	return repeat[api.Network](ctx, c, "PATCH "+projectPath+"/network", r)
}

// ClearNetwork gives a project the network policy of a new one. It is safe to repeat.
func (c *Client) ClearNetwork(ctx context.Context, r api.InProject) (api.Network, error) {
	return repeat[api.Network](ctx, c, "DELETE "+projectPath+"/network", r)
}

// AllowHost adds one entry to a project's allow_hosts. It is safe to repeat.
func (c *Client) AllowHost(ctx context.Context, r api.HostRequest) (api.Network, error) {
	return repeat[api.Network](ctx, c, "POST "+projectPath+"/network/hosts", r)
}

// RemoveHost takes one entry out of a project's allow_hosts.
func (c *Client) RemoveHost(ctx context.Context, r api.HostRequest) (api.Network, error) {
	return call[api.Network](ctx, c, "DELETE "+projectPath+"/network/hosts", r)
}
