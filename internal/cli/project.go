package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var projectColumns = []column[api.Project]{
	{"PROJECT", func(p api.Project) string { return p.ProjectID }},
	{"CREATED", func(p api.Project) string { return ago(p.CreatedAt) }},
	{"LIMITS", func(p api.Project) string { return limitsCell(p.Limits) }},
	{"DEFAULTS", func(p api.Project) string { return defaultsCell(p.Defaults) }},
	{"HOSTS", func(p api.Project) string { return strings.Join(p.Network.AllowHosts, ",") }},
	{"PORTS", func(p api.Project) string { return either(p.Network.PublicPorts, "public", "by link") }},
}

func (a *app) projectCommand() *cobra.Command {
	return group("project", "Keep the projects that tokens act in",
		a.projectCreate(), a.projectList(), a.projectGet(), a.projectRemove(), a.projectDefaults(), a.projectLimits(), a.projectNetwork())
}

func (a *app) projectCreate() *cobra.Command {
	return &cobra.Command{
		Use: "create PROJECT", Short: "Make a project, which has no grants yet", Args: takes(1, 1),
		Example: "  sublet project create ci\n  sublet grant set executor.run --project ci\n  sublet token create my-agent --project ci",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			created, err := s.CreateProject(ctx, api.InProject{ProjectID: args[0]})
			if err != nil {
				return err
			}
			if created.Warning != "" {
				warn("warning: %s", created.Warning)
			}
			if !a.json {
				warn(`it can do nothing yet; go on with "sublet grant set" and "sublet token create"`)
			}
			return a.print(created, created.ProjectID)
		}),
	}
}

func (a *app) projectList() *cobra.Command {
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List projects, newest first", Args: takes(0, 0)}
	limit := limitFlag(command.Flags())
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, projectColumns, func(page api.Page) (api.List[api.Project], error) { return s.ListProjects(ctx, page) })
	})
	return command
}

// onProject runs a command on the project that its argument names, or else --project.
func (a *app) onProject(run func(context.Context, *session, api.Project) error) func(*cobra.Command, []string) error {
	return a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		if len(args) > 0 {
			s.project.ProjectID = args[0]
		}
		found, err := s.GetProject(ctx, s.project)
		if err != nil {
			return err
		}
		return run(ctx, s, found)
	})
}

func (a *app) projectGet() *cobra.Command {
	return &cobra.Command{
		Use: "get [PROJECT]", Short: "Show a project, and all that its tokens can do", Args: takes(0, 1),
		RunE: a.onProject(func(ctx context.Context, s *session, p api.Project) error {
			grants, err := s.ListGrants(ctx, api.ListInProjectRequest{InProject: s.project})
			if err != nil {
				return err
			}
			whole := struct {
				api.Project
				Grants []api.Grant `json:"grants"`
			}{p, grants.Data}
			if err := printTable(a, whole, []api.Project{p}, projectColumns); err != nil || a.json {
				return err
			}
			fmt.Println()
			return printTable(a, nil, grants.Data, grantColumns)
		}),
	}
}

func (a *app) projectRemove() *cobra.Command {
	command := &cobra.Command{Use: "rm PROJECT --yes", Short: "Delete a project with its secrets, workspaces and tokens", Args: takes(1, 1)}
	sure := command.Flags().BoolP("yes", "y", false, "confirm that its secrets and workspaces are to be deleted")
	terminate := command.Flags().Bool("terminate", false, "end its live sandboxes and jobs")
	command.RunE = a.onProject(func(ctx context.Context, s *session, p api.Project) error {
		if !*sure {
			return errors.New("this deletes the project's secrets, workspaces and output for good; pass --yes to go on")
		}
		if _, err := s.DeleteProject(ctx, api.DeleteProjectRequest{InProject: s.project, Terminate: *terminate}); err != nil {
			return err
		}
		return errors.Join(a.forgetLocalToken(p.ProjectID), a.print(p, p.ProjectID))
	})
	return command
}
