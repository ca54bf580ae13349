package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const recipesPath = projectPath + "/recipes"

func recipeOperations() []*Operation {
	const path = recipesPath + "/{name}"
	return []*Operation{
		declare(Operation{
			Name: "set_recipe", Title: "Set a recipe", Method: "PUT", Path: path, Effect: Replaces,
			Description: "Add a recipe to those that `executor_sandbox` offers, in place of any of that name. It allows nothing that the grants do not.",
		}, func(ctx context.Context, c *Call, r api.SetRecipeRequest) (api.Recipe, error) {
			return c.Recipes.Set(ctx, r, c.Event(api.KindAdminProject))
		}),
		declare(Operation{
			Name: "list_recipes", Title: "List recipes", Method: "GET", Path: recipesPath, Description: "List the recipes that were added to the project, newest first.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.Recipe], error) {
			return c.Recipes.List(ctx, r.ProjectID, r.Page)
		}),
		declare(Operation{
			Name: "get_recipe", Title: "Get a recipe", Method: "GET", Path: path, Description: "Get a recipe that was added.",
		}, func(ctx context.Context, c *Call, r api.InRecipe) (api.Recipe, error) {
			return c.Recipes.Get(ctx, r)
		}),
		declare(Operation{
			Name: "delete_recipe", Title: "Delete a recipe", Method: "DELETE", Path: path, Effect: Replaces, Description: "Delete a recipe that was added.",
		}, func(ctx context.Context, c *Call, r api.InRecipe) (api.Recipe, error) {
			return c.Recipes.Delete(ctx, r, c.Event(api.KindAdminProject))
		}),
	}
}
