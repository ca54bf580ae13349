package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// SetRecipe adds a recipe to a project, or replaces one. It is safe to repeat.
func (c *Client) SetRecipe(ctx context.Context, r api.SetRecipeRequest) (api.Recipe, error) {
	return repeat[api.Recipe](ctx, c, "PUT "+projectPath+"/recipes/{name}", r)
}

// ListRecipes returns a page of a project's recipes.
func (c *Client) ListRecipes(ctx context.Context, r api.ListInProjectRequest) (api.List[api.Recipe], error) {
	return call[api.List[api.Recipe]](ctx, c, "GET "+projectPath+"/recipes", r)
}

// GetRecipe returns a recipe.
func (c *Client) GetRecipe(ctx context.Context, r api.InRecipe) (api.Recipe, error) {
	return call[api.Recipe](ctx, c, "GET "+projectPath+"/recipes/{name}", r)
}

// DeleteRecipe deletes a recipe that was added.
func (c *Client) DeleteRecipe(ctx context.Context, r api.InRecipe) (api.Recipe, error) {
	return call[api.Recipe](ctx, c, "DELETE "+projectPath+"/recipes/{name}", r)
}
