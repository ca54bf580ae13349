// Package recipe offers agents calls that work as they stand: built-in ones that
// are filled in with a project's secrets and hosts, and an operator's own.
package recipe

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// maxOwn is small, since every recipe goes into a model's context.
	maxOwn      = 32
	waitSeconds = 120
)

// A Book keeps all projects' recipes. It is safe for concurrent use.
type Book struct {
	Store    *store.Store
	Projects *project.Directory
	Vault    *vault.Vault
}

// For returns a project's recipes. The overview says what it can use.
func (b *Book) For(ctx context.Context, o api.Overview) ([]api.Recipe, error) {
	own, err := b.List(ctx, o.ProjectID, api.Page{Limit: maxOwn})
	replaced := func(r api.Recipe) bool {
		return slices.ContainsFunc(own.Data, func(other api.Recipe) bool { return other.Name == r.Name })
	}
	recipes := slices.Concat(own.Data, slices.DeleteFunc(builtIn(o), replaced))
	for i, r := range recipes {
		recipes[i].Missing = missingFor(r, o)
	}
	// Those that work come first.
	slices.SortStableFunc(recipes, func(a, b api.Recipe) int { return min(len(a.Missing), 1) - min(len(b.Missing), 1) })
	return recipes, err
}

// complete returns a recipe with what follows from its arguments.
func complete(project, name, description string, arguments api.RecipeArguments) api.Recipe {
	arguments.ProjectID = project
	arguments.Wait = waitSeconds
	r := api.Recipe{Name: name, Description: description, Needs: []api.GrantName{api.GrantRun}, Arguments: arguments}
	if arguments.Network {
		r.Needs = append(r.Needs, api.GrantEgress)
	}
	for _, value := range arguments.Env {
		if scheme, _ := admission.Reference(value); scheme != "" {
			r.Needs = append(r.Needs, api.GrantSecrets)
			break
		}
	}
	return r
}

// Set stores an operator's recipe, which takes the place of a built-in one of its name.
func (b *Book) Set(ctx context.Context, r api.SetRecipeRequest, event api.Event) (api.Recipe, error) {
	if !project.ValidName(r.Name) {
		return api.Recipe{}, api.Errorf(api.InvalidArgument, "name is %s", project.NameRule)
	}
	if err := admission.CheckEnv(r.Env); err != nil {
		return api.Recipe{}, err
	}
	if err := admission.CheckCommand("command", r.Command); err != nil {
		return api.Recipe{}, err
	}
	if err := b.checkNoValue(ctx, r); err != nil {
		return api.Recipe{}, err
	}
	arguments := api.RecipeArguments{Command: r.Command, Env: r.Env, Network: r.Network, Timeout: r.Timeout}
	recipe := complete(r.ProjectID, r.Name, r.Description, arguments)
	return recipe, b.Projects.Change(ctx, r.ProjectID, func(*project.Policy) error {
		own, err := b.List(ctx, r.ProjectID, api.Page{Limit: maxOwn})
		if err != nil {
			return err
		}
		sameName := func(other api.Recipe) bool { return other.Name == r.Name }
		if len(own.Data) == maxOwn && !slices.ContainsFunc(own.Data, sameName) {
			return api.Errorf(api.QuotaExceeded, "a project may have %d recipes of its own; delete some", maxOwn)
		}
		return b.Store.PutRecipe(store.Recipe{ID: store.NewID("rcp_"), Project: r.ProjectID, Recipe: recipe}, event)
	})
}

// checkNoValue refuses a recipe in which a secret is written out, since every agent would read it.
func (b *Book) checkNoValue(ctx context.Context, r api.SetRecipeRequest) error {
	secrets, err := b.Vault.Masks(ctx, r.ProjectID)
	texts := []string{r.Description, r.Command}
	for _, value := range r.Env {
		if scheme, _ := admission.Reference(value); scheme == "" {
			texts = append(texts, value)
		}
	}
	if found := secrets.Find([]byte(strings.Join(texts, "\x00"))); len(found) > 0 {
		return api.Errorf(api.InvalidArgument,
			"the recipe holds the value of the secret %s, which agents would see; put %s%[1]s in env instead",
			found[0].Name, api.VaultScheme)
	}
	return err
}

// Get returns one of an operator's recipes.
func (b *Book) Get(ctx context.Context, at api.InRecipe) (api.Recipe, error) {
	record, err := b.Store.Recipe(ctx, at.ProjectID, at.Name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"no recipe of that name was added to the project; a built-in one can only be replaced")
	}
	return record.Recipe, err
}

// List returns an operator's recipes.
func (b *Book) List(ctx context.Context, project string, page api.Page) (api.List[api.Recipe], error) {
	records, err := b.Store.Recipes(ctx, project, page)
	return store.Show(records, func(r store.Recipe) api.Recipe { return r.Recipe }), err
}

// Delete deletes an operator's recipe.
func (b *Book) Delete(ctx context.Context, at api.InRecipe, event api.Event) (api.Recipe, error) {
	deleted, err := b.Get(ctx, at)
	if err != nil {
		return deleted, err
	}
	return deleted, b.Store.DeleteRecipe(at.ProjectID, at.Name, event)
}
