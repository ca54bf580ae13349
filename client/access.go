package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// Identity says whose the token is, and so which project it acts in.
func (c *Client) Identity(ctx context.Context) (api.Identity, error) {
	return call[api.Identity](ctx, c, "GET /v1/whoami", struct{}{})
}

// CreateToken issues a token for a project. No later call returns it.
func (c *Client) CreateToken(ctx context.Context, r api.CreateTokenRequest) (api.IssuedToken, error) {
	return call[api.IssuedToken](ctx, c, "POST "+projectPath+"/tokens", r)
}

// ListTokens returns a page of the records of a project's tokens.
func (c *Client) ListTokens(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Token], error) {
	return call[api.List[api.Token]](ctx, c, "GET "+projectPath+"/tokens", r)
}

// GetToken returns the record of a token.
func (c *Client) GetToken(ctx context.Context, r api.InToken) (api.Token, error) {
	return call[api.Token](ctx, c, "GET "+projectPath+"/tokens/{token_id}", r)
}

// RevokeToken makes a token stop working, and cuts off its calls. It is safe to repeat.
func (c *Client) RevokeToken(ctx context.Context, r api.RevokeTokenRequest) (api.RevokedToken, error) {
	return repeat[api.RevokedToken](ctx, c, "DELETE "+projectPath+"/tokens/{token_id}", r)
}

// SetGrant gives a project a grant, or changes the terms that are named. Without Reset, it is safe to repeat.
func (c *Client) SetGrant(ctx context.Context, r api.SetGrantRequest) (api.Grant, error) {
	return exchange[api.Grant](ctx, c, "PUT "+projectPath+"/grants/{grant}", r, nil, !r.Reset)
}

// ListGrants returns a project's grants, with what is left of each.
func (c *Client) ListGrants(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Grant], error) {
	return call[api.List[api.Grant]](ctx, c, "GET "+projectPath+"/grants", r)
}

// GetGrant returns a grant, with what is left of it.
func (c *Client) GetGrant(ctx context.Context, r api.InGrant) (api.Grant, error) {
	return call[api.Grant](ctx, c, "GET "+projectPath+"/grants/{grant}", r)
}

// DeleteGrant takes a grant away. What was started under it runs on.
func (c *Client) DeleteGrant(ctx context.Context, r api.InGrant) (api.Grant, error) {
	return call[api.Grant](ctx, c, "DELETE "+projectPath+"/grants/{grant}", r)
}
