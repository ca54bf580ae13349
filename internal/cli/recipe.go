package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var recipeColumns = []column[api.Recipe]{
	{"RECIPE", func(r api.Recipe) string { return r.Name }},
	{"READY", func(r api.Recipe) string {
		if r.Missing != nil {
			return "no"
		}
		return "yes"
	}},
	{"DESCRIPTION", func(r api.Recipe) string { return r.Description }},
}

func (a *app) recipeCommand() *cobra.Command {
	return group("recipe", "See, try and add the ready-made calls that agents are offered", a.recipeList(), a.recipeRun(), a.recipeSet(), a.recipeRemove())
}

func (a *app) recipeList() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short: "List the recipes as agents get them; --json shows their commands, and what they still need",
		Args:  takes(0, 0),
		RunE: a.connected(func(ctx context.Context, s *session, _ []string) error {
			o, err := s.Overview(ctx, s.project)
			if err != nil {
				return err
			}
			return printTable(a, api.List[api.Recipe]{Data: o.Recipes}, o.Recipes, recipeColumns)
		}),
	}
}

func (a *app) recipeRun() *cobra.Command {
	var request api.RunJobRequest
	command := &cobra.Command{
		Use: "run RECIPE", Short: "Run a recipe as a job", Args: takes(1, 1),
		Example: "  sublet recipe run git_push_https -w demo -e MESSAGE='Fix the build'",
		RunE: a.attached(func(ctx context.Context, s *session, args []string) error {
			o, err := s.Overview(ctx, s.project)
			if err != nil {
				return err
			}
			found := slices.IndexFunc(o.Recipes, func(r api.Recipe) bool { return r.Name == args[0] })
			if found < 0 {
				return errors.New(`the project has no recipe of that name; "sublet recipe ls" shows those that it has`)
			}
			if missing := o.Recipes[found].Missing; missing != nil {
				return errors.New("the recipe still needs:\n  " + strings.Join(missing, "\n  "))
			}
			r := o.Recipes[found].Arguments
			request.InProject, request.Command, request.Timeout, request.MaxBytes = s.project, r.Command, r.Timeout, 1
			request.Env = overlaid(r.Env, request.Env)
			setIf(r.Network, &request.Network, &r.Network)
			return s.attachJob(ctx, false, func() (api.Job, error) { return s.runJob(ctx, request) })
		}),
	}
	command.Flags().StringVarP(&request.Workspace, "workspace", "w", "", "the `name` of the workspace at /work (default \"default\")")
	envFlag(command.Flags(), &request.Env)
	isolationFlag(command.Flags(), &request.Isolation)
	return command
}

func (a *app) recipeSet() *cobra.Command {
	var request api.SetRecipeRequest
	command := &cobra.Command{
		Use: "set RECIPE DESCRIPTION SCRIPT", Short: "Add a recipe, or replace one", Args: takes(3, 3),
		Example: "  sublet recipe set publish 'Publish the package in /work.' 'npm publish' --network -e NPM_TOKEN=vault://npm/token",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			request.InProject, request.Name, request.Description, request.Command = s.project, args[0], args[1], args[2]
			recipe, err := s.SetRecipe(ctx, request)
			if err != nil {
				return err
			}
			return a.print(recipe, recipe.Name)
		}),
	}
	flags := command.Flags()
	flags.VarP(pairs{into: &request.Env}, "env", "e", "set a variable; for a secret, give its reference")
	flags.BoolVar(&request.Network, "network", false, "it needs the network")
	flags.VarP((*seconds)(&request.Timeout), "timeout", "t", "kill it after this long (default 10m)")
	return command
}

func (a *app) recipeRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm RECIPE...", Short: "Delete recipes that were added", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Recipe, string, error) {
				recipe, err := s.DeleteRecipe(ctx, api.InRecipe{InProject: s.project, Name: name})
				return recipe, recipe.Name, err
			})
		}),
	}
}
