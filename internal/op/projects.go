package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	projectsPath = "/v1/projects"
	projectPath  = projectsPath + "/{project_id}"
)

func projectOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "create_project", Title: "Create a project", Method: "POST", Path: projectsPath, Effect: Adjusts, AnyProject: true,
			Description: "Make a project. Its id is lower-case letters, digits, `-` and `_`. It has no grants, no tokens and no allowed hosts.",
		}, func(ctx context.Context, c *Call, r api.InProject) (api.Project, error) {
			return c.Administration.CreateProject(ctx, c.Caller, r.ProjectID)
		}),

		declare(Operation{
			Name: "list_projects", Title: "List projects", Method: "GET", Path: projectsPath,
			Description: "List the projects, newest first.",
		}, func(ctx context.Context, c *Call, r api.Page) (api.List[api.Project], error) {
			return c.Administration.ListProjects(ctx, r)
		}),

		declare(Operation{
			Name: "get_project", Title: "Get a project", Method: "GET", Path: projectPath,
			Description: "Get a project with its defaults, limits and network policy.",
		}, func(ctx context.Context, c *Call, r api.InProject) (api.Project, error) {
			return c.Administration.Project(ctx, r.ProjectID)
		}),

		declare(Operation{
			Name: "delete_project", Title: "Delete a project", Method: "DELETE", Path: projectPath, Effect: Replaces,
			Stops:       true,
			Description: "Delete a project with its tokens, grants, secrets, workspaces, records and output. Only its audit trail stays.",
		}, func(ctx context.Context, c *Call, r api.DeleteProjectRequest) (api.Project, error) {
			return c.Administration.DeleteProject(ctx, c.Caller, r)
		}),
	}
}
