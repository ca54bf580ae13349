package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SetSecret stores a secret. A new value keeps the secret's confinement, unless r has another or Plain.
// It is safe to repeat.
func (c *Client) SetSecret(ctx context.Context, r api.SetSecretRequest) (api.Secret, error) {
	return repeat[api.Secret](ctx, c, "PUT "+projectPath+"/secrets/{service}/{key}", r)
}

// ImportSecrets stores several secrets, all or none. It is safe to repeat.
func (c *Client) ImportSecrets(ctx context.Context, r api.ImportSecretsRequest) (api.ImportedSecrets, error) {
	return repeat[api.ImportedSecrets](ctx, c, "POST "+projectPath+"/secrets/{service}", r)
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

// ForgetMasks stops masking a secret's earlier values in workspaces and snapshots. It is safe to repeat.
func (c *Client) ForgetMasks(ctx context.Context, r api.InSecret) (api.ForgottenMasks, error) {
	return repeat[api.ForgottenMasks](ctx, c, "DELETE "+projectPath+"/secrets/{service}/{key}/masks", r)
}
