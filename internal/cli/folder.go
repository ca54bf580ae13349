package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

// folderFlags put a folder of this machine at /work.
type folderFlags struct{ api.HostFolder }

func (f *folderFlags) options(command *cobra.Command) {
	command.Flags().BoolVar(&f.ReadOnly, "read-only", false, "let nothing in the folder be changed")
	command.Flags().BoolVar(&f.WritableGit, "writable-git", false, "let its .git/hooks and .git/config be changed, though your own git runs what they name")
}

func (f *folderFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.Path, "dir", "", "work on this `folder` itself, at /work")
	f.options(command)
}

func (a *app) workspaceAdd() *cobra.Command {
	var folder folderFlags
	command := &cobra.Command{
		Use: "add WORKSPACE --path DIR", Short: "Make a workspace of a folder of the server's machine", Args: takes(1, 1),
		Long: `Make a workspace of a folder of the server's machine, such as your checkout. The project's
sandboxes then read and change the real files, and new ones belong to the folder's owner.
Removing the workspace never deletes the folder. This needs the admin token.`,
		Example: "  sublet workspace add app --path ~/src/app\n  sublet mcp --workspace app --print-config",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) (err error) {
			if !isRemote() {
				if folder.Path, err = filepath.Abs(folder.Path); err != nil {
					return err
				}
			}
			added, err := s.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: args[0]}, HostFolder: folder.HostFolder})
			if err != nil {
				return err
			}
			return a.print(added, added.Name)
		}),
	}
	command.Flags().StringVar(&folder.Path, "path", "", "the `folder`")
	_ = command.MarkFlagRequired("path") // which exists
	folder.options(command)
	return command
}

// add makes a workspace for one use of --dir, and names it in workspace. Call undo if that use is refused.
func (f *folderFlags) add(ctx context.Context, a *app, s *session, workspace *string) (undo func(), err error) {
	switch {
	case f.HostFolder == api.HostFolder{}:
		return func() {}, nil
	case f.Path == "":
		return nil, errors.New("--read-only and --writable-git go with --dir")
	case *workspace != "":
		return nil, errors.New("give only one of --dir and --workspace")
	case isRemote():
		return nil, errors.New(`--dir needs a server on this machine; for another, copy the files with "sublet workspace cp"`)
	}
	admin, err := a.dialAsAdmin()
	if err == nil {
		f.Path, err = filepath.Abs(f.Path)
	}
	if err != nil {
		return nil, err
	}
	f.Temporary, *workspace = true, "dir-"+strings.ToLower(rand.Text()[:12])
	at := api.InWorkspace{InProject: s.project, Name: *workspace}
	if _, err := admin.CreateWorkspace(ctx, api.CreateWorkspaceRequest{InWorkspace: at, HostFolder: f.HostFolder}); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	return func() { _, _ = admin.DeleteWorkspace(ctx, at) }, nil // or else it expires
}
