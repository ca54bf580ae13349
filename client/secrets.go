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
