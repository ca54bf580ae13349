package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	tokenPath = projectPath + "/tokens/{token_id}"
	grantPath = projectPath + "/grants/{grant}"
)

func tokenOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "create_token", Title: "Create a token", Method: "POST", Path: projectPath + "/tokens", Effect: Adjusts,
			Description: "Issue a token that acts in the project, under the project's grants. This answer is the only one that holds it.",
		}, func(_ context.Context, c *Call, r api.CreateTokenRequest) (api.IssuedToken, error) {
			return c.Administration.CreateToken(c.Caller, r)
		}),

		declare(Operation{
			Name: "list_tokens", Title: "List tokens", Method: "GET", Path: projectPath + "/tokens",
			Description: "List the project's tokens, newest first, with its OAuth connections " +
				"and those that are revoked or expired.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.Token], error) {
			return c.Administration.ListTokens(ctx, r)
		}),

		declare(Operation{
			Name: "get_token", Title: "Get a token", Method: "GET", Path: tokenPath, Description: "Get the record of one token.",
		}, func(ctx context.Context, c *Call, r api.InToken) (api.Token, error) {
			return c.Administration.Token(ctx, r)
		}),

		declare(Operation{
			Name: "revoke_token", Title: "Revoke a token", Method: "DELETE", Path: tokenPath, Effect: Replaces,
			Stops:       true,
			Description: "Make a token stop working at once, and cut off its calls in progress. What it started runs on unless you pass `terminate`. It is safe to repeat.",
		}, func(ctx context.Context, c *Call, r api.RevokeTokenRequest) (api.RevokedToken, error) {
			return c.Administration.RevokeToken(ctx, c.Caller, r)
		}),
	}
}

func grantOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "set_grant", Title: "Set a grant", Method: "PUT", Path: grantPath, Effect: Replaces,
			Description: "Give the project a grant, or change the terms that you name. The others stay as they are, unless you pass `clear`. Uses are counted only while it has a limit.",
		}, func(ctx context.Context, c *Call, r api.SetGrantRequest) (api.Grant, error) {
			return c.Administration.SetGrant(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "list_grants", Title: "List grants", Method: "GET", Path: projectPath + "/grants",
			Description: "List the project's grants, with what is left of each. One page holds them all.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.Grant], error) {
			return c.Administration.ListGrants(ctx, r.ProjectID)
		}),

		declare(Operation{
			Name: "get_grant", Title: "Get a grant", Method: "GET", Path: grantPath, Description: "Get one grant, with what is left of it.",
		}, func(ctx context.Context, c *Call, r api.InGrant) (api.Grant, error) {
			return c.Administration.Grant(ctx, r)
		}),

		declare(Operation{
			Name: "delete_grant", Title: "Delete a grant", Method: "DELETE", Path: grantPath, Effect: Replaces,
			Description: "Take a grant away. What was started under it runs on.",
		}, func(ctx context.Context, c *Call, r api.InGrant) (api.Grant, error) {
			return c.Administration.DeleteGrant(ctx, c.Caller, r)
		}),
	}
}
