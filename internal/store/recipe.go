package store

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// A Recipe is the record of an operator's recipe.
type Recipe struct {
	ID, Project string
	api.Recipe
}

var recipes = newTable("recipes", "id", "project_id", "name", "body")

func (r *Recipe) fields() []any { return []any{&r.ID, &r.Project, &r.Name, asJSON(&r.Recipe)} }
func (r *Recipe) key() string   { return r.ID }

// PutRecipe stores a recipe, in place of any of its name.
func (s *Store) PutRecipe(r Recipe, event api.Event) error {
	return s.administer(event, deleteNamed("recipes", r.Project, r.Name), change{recipes.insert, r.fields()})
}

// DeleteRecipe deletes a recipe.
func (s *Store) DeleteRecipe(project, name string, event api.Event) error {
	return s.administer(event, deleteNamed("recipes", project, name))
}

// Recipe returns one of a project's recipes.
func (s *Store) Recipe(ctx context.Context, project, name string) (Recipe, error) {
	return one[Recipe](ctx, s, recipes.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// Recipes lists a project's recipes.
func (s *Store) Recipes(ctx context.Context, project string, p api.Page) (api.List[Recipe], error) {
	return page[Recipe](ctx, s, p, nil, recipes.selectAll+"WHERE project_id = $1", project)
}
