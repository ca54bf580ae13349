package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// CreateProjectSecret stores a secret that belongs to the token's project, for header rules.
func (c *Client) CreateProjectSecret(ctx context.Context, r api.CreateProjectSecretRequest) (api.ProjectSecret, error) {
	return call[api.ProjectSecret](ctx, c, "POST /v1/secrets", r)
}

// UpdateProjectSecret gives such a secret its next value.
func (c *Client) UpdateProjectSecret(ctx context.Context, r api.UpdateProjectSecretRequest) (api.ProjectSecret, error) {
	return call[api.ProjectSecret](ctx, c, "POST /v1/secrets/{secret}", r)
}

// ListProjectSecrets returns a page of the records of the secrets of [api.ProjectSecretService].
func (c *Client) ListProjectSecrets(ctx context.Context, r api.Page) (api.List[api.ProjectSecret], error) {
	return call[api.List[api.ProjectSecret]](ctx, c, "GET /v1/secrets", r)
}

// GetProjectSecret returns one of those records. No call returns a value.
func (c *Client) GetProjectSecret(ctx context.Context, r api.InProjectSecret) (api.ProjectSecret, error) {
	return call[api.ProjectSecret](ctx, c, "GET /v1/secrets/{secret}", r)
}

// DeleteProjectSecret deletes a secret that belongs to the token's project.
func (c *Client) DeleteProjectSecret(ctx context.Context, r api.InProjectSecret) (api.ProjectSecret, error) {
	return call[api.ProjectSecret](ctx, c, "DELETE /v1/secrets/{secret}", r)
}
