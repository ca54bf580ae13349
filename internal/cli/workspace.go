package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var workspaceColumns = []column[api.Workspace]{
	{"WORKSPACE", func(w api.Workspace) string { return w.Name }},
	{"CREATED", func(w api.Workspace) string { return ago(w.CreatedAt) }},
	{"IN USE", func(w api.Workspace) string { return either(w.InUse, "yes", "no") }},
	{"FOLDER", func(w api.Workspace) string {
		switch {
		case w.Credentials:
			return "(credentials)"
		case w.Path == "":
			return ""
		case w.ReadOnly:
			return w.Path + " (read-only)"
		}
		return w.Path + either(w.Live, " (live)", " (draft)")
	}},
}

func (a *app) workspaceCommand() *cobra.Command {
	return group("workspace", "Keep the folders that jobs and sandboxes see at /work",
		a.workspaceList(), a.workspaceCopy(), a.workspaceAdd(),
		a.eachWorkspace("create", "Make empty workspaces", a.connected, func(ctx context.Context, s *session, at api.InWorkspace) (api.Workspace, error) {
			return s.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: at})
		}),
		a.workspaceRemove())
}

func (a *app) workspaceRemove() *cobra.Command {
	var force bool
	const short = "Delete workspaces and their files; a folder that was added stays as it is"
	command := a.eachWorkspace("rm", short, a.asAdminIfPossible, func(ctx context.Context, s *session, at api.InWorkspace) (api.Workspace, error) {
		return s.DeleteWorkspaceWith(ctx, api.DeleteWorkspaceRequest{InWorkspace: at, Force: force})
	})
	command.Flags().BoolVarP(&force, "force", "f", false, "delete a draft even if it has unapplied work")
	return command
}

func (a *app) workspaceList() *cobra.Command {
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List workspaces, newest first", Args: takes(0, 0)}
	limit := limitFlag(command.Flags())
	command.RunE = a.connected(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, workspaceColumns, func(page api.Page) (api.List[api.Workspace], error) {
			return s.ListWorkspaces(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
		})
	})
	return command
}

func (a *app) eachWorkspace(name, short string, as adapter, do func(context.Context, *session, api.InWorkspace) (api.Workspace, error)) *cobra.Command {
	return &cobra.Command{
		Use: name + " WORKSPACE...", Short: short, Args: takes(1, -1),
		RunE: as(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Workspace, string, error) {
				workspace, err := do(ctx, s, api.InWorkspace{InProject: s.project, Name: name})
				return workspace, workspace.Name, err
			})
		}),
	}
}

func (a *app) workspaceCopy() *cobra.Command {
	command, force := copyCommand("WORKSPACE", "workspace", "demo")
	command.RunE = a.connected(untilInterrupted(func(ctx context.Context, s *session, args []string) error {
		at := func(name, path string) api.WorkspaceArchiveRequest {
			return api.WorkspaceArchiveRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: name}, Path: path}
		}
		return a.copy(args, *force, place{
			download: func(name, path string) (io.ReadCloser, error) {
				return s.DownloadWorkspaceWith(ctx, api.DownloadWorkspaceRequest{WorkspaceArchiveRequest: at(name, path), LinkChoice: linksAsLinks})
			},
			upload: func(name, path string, archive io.Reader) (api.Unpacked, error) {
				return s.UploadWorkspace(ctx, at(name, path), archive)
			},
		})
	}))
	return command
}
