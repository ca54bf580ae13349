package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// folderFlags give a sandbox folders of this machine.
type folderFlags struct {
	api.HostFolder
	api.Hiding
	draft  string
	mounts []string
}

// options registers the flags that "workspace add" has too.
func (f *folderFlags) options(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.Live, "live", false, "work on the folder itself, with no draft and no undo")
	flags.BoolVar(&f.ReadOnly, "read-only", false, "let nothing in the folder be changed")
	flags.BoolVar(&f.WritableGit, "writable-git", false,
		"with --live, let its .git be changed, though your own git runs what that names")
	f.hidingFlags(flags)
}

func (f *folderFlags) mountFlag(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.mounts, "mount", nil,
		"show another folder, as `DIR[:PATH][:rw]`: read-only, or with :rw as --live does")
}

func (f *folderFlags) hidingFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.Hide, "hide", nil, "leave out what this `pattern` matches, as in .gitignore")
	flags.StringArrayVar(&f.Show, "show", nil,
		"keep what this `pattern` matches, such as .env, which is otherwise left out")
}

func (f *folderFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(onlyFolder{&f.Path}, "dir",
		"work on a draft of this `folder`: a private copy, at the same path and at /work")
	flags.StringVar(&f.draft, "draft", "",
		"with --dir, make or reuse the draft of this `name`, which neither follows the folder nor is applied")
	f.mountFlag(flags)
	f.options(command)
}

// An onlyFolder is a flag that can be given once.
type onlyFolder struct{ path *string }

func (o onlyFolder) String() string { return *o.path }
func (o onlyFolder) Type() string   { return "string" }

func (o onlyFolder) Set(path string) error {
	switch {
	case *o.path != "":
		return errors.New("a sandbox has one --dir; give it further folders with --mount")
	case path == "":
		return errors.New("it is empty")
	}
	*o.path = path
	return nil
}

// gitUser lets the server's git find this user's settings and keys.
func gitUser() api.GitUser {
	env := map[string]string{}
	for _, name := range api.GitVariables {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	terminal, err := os.Readlink("/proc/self/fd/0")
	if env["GPG_TTY"] == "" && err == nil && strings.HasPrefix(terminal, "/dev/pts/") {
		env["GPG_TTY"] = terminal
	}
	return api.GitUser{GitEnv: env}
}

func (a *app) workspaceAdd() *cobra.Command {
	var folder folderFlags
	command := &cobra.Command{
		Use: "add WORKSPACE --path DIR", Short: "Make a draft of a folder of the server's machine", Args: takes(1, 1),
		Long: `Make a workspace that is a draft of a folder of the server's machine, such as your checkout.
Your edits come into it by themselves, and what sandboxes change reaches the folder
only by "sublet apply". With --live, sandboxes work on the folder itself.
Removing the workspace never deletes the folder. This needs the admin token.`,
		Example: "  sublet workspace add app --path ~/src/app\n  sublet mcp --workspace app --print-config",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) (err error) {
			request := api.CreateWorkspaceRequest{InWorkspace: s.workspace(args[0]), HostFolder: folder.HostFolder,
				Hiding: folder.Hiding}
			if !isRemote() {
				request.GitUser = gitUser()
				if request.Path, err = filepath.Abs(folder.Path); err != nil {
					return err
				}
				request.Hiding = hidingIn(request.Path, folder.Hiding)
			}
			added, err := s.CreateWorkspace(ctx, request)
			if err != nil {
				return err
			}
			warnHidden(added.Hidden)
			return a.print(added, added.Name)
		}),
	}
	command.Flags().StringVar(&folder.Path, "path", "", "the `folder`")
	_ = command.MarkFlagRequired("path") // which exists
	folder.options(command)
	return command
}

func (s *session) workspace(name string) api.InWorkspace {
	return api.InWorkspace{InProject: s.project, Name: name}
}

// someOf names a few paths on one line.
func someOf(paths []string) string {
	const most = 5
	line := oneLine(strings.Join(paths[:min(len(paths), most)], ", "))
	if len(paths) > most {
		line += fmt.Sprintf(" and %d more", len(paths)-most)
	}
	return line
}

// folders are the workspaces that some flags ask for.
type folders struct {
	admin *client.Client
	// work has no name without --dir.
	work   api.CreateWorkspaceRequest
	others []api.CreateWorkspaceRequest
	mounts []api.Mount
	// quiet names the workspaces whose hidden files are no news to the user.
	quiet []string
}

func (f *folderFlags) check(workspace string) error {
	switch {
	case f.Path == "" && (f.HostFolder != api.HostFolder{} || f.draft != ""):
		return errors.New("--draft, --live, --read-only and --writable-git go with --dir")
	case f.Path == "" && f.mounts == nil && len(f.Hide)+len(f.Show) > 0:
		return errors.New("--hide and --show go with --dir or --mount")
	case f.Path != "" && workspace != "":
		return errors.New("give only one of --dir and --workspace")
	case f.draft != "" && (f.Live || f.ReadOnly):
		return errors.New("--draft does not go with --live or --read-only, which leave nothing to review")
	case f.WritableGit && !f.Live:
		return errors.New("--writable-git goes with --live; in a draft, all of git works")
	case (f.Path != "" || f.mounts != nil) && isRemote():
		return errors.New(`--dir and --mount need a server on this machine; for another, copy the files with "sublet workspace cp"`)
	}
	return nil
}

// plan returns what the flags ask for beside the given workspace. Those that the user has not named are temporary.
func (f *folderFlags) plan(a *app, s *session, workspace string) (planned folders, err error) {
	if err := f.check(workspace); err != nil || f.Path == "" && f.mounts == nil {
		return planned, err
	}
	if planned.admin, err = a.dialAsAdmin(); err != nil {
		return planned, err
	}
	request := func(folder api.HostFolder) (r api.CreateWorkspaceRequest, err error) {
		r = s.unnamedWorkspace(folder)
		r.Path, err = filepath.Abs(folder.Path)
		r.Hiding = hidingIn(r.Path, f.Hiding)
		return r, err
	}
	if f.Path != "" {
		if planned.work, err = request(f.HostFolder); err != nil {
			return planned, err
		}
	}
	if f.draft != "" {
		planned.work.Name, planned.work.NoFollow, planned.work.Temporary = f.draft, true, false
	}
	for _, value := range f.mounts {
		folder, at, err := parseMount(value)
		if err != nil {
			return planned, err
		}
		other, err := request(folder)
		if err != nil {
			return planned, err
		}
		planned.addMount(other, at)
	}
	return planned, nil
}

func (s *session) unnamedWorkspace(folder api.HostFolder) api.CreateWorkspaceRequest {
	folder.Temporary = true
	name := api.UnnamedDraftPrefix + strings.ToLower(rand.Text()[:12])
	return api.CreateWorkspaceRequest{InWorkspace: s.workspace(name), HostFolder: folder, GitUser: gitUser()}
}

func (f *folders) addMount(request api.CreateWorkspaceRequest, at string) {
	f.others = append(f.others, request)
	f.mounts = append(f.mounts, api.Mount{Workspace: request.Name, Path: at})
}

// arguments returns the flags again, in a form that holds in any folder.
func (f *folderFlags) arguments(planned folders) (args []string) {
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				args = append(args, flag, value)
			}
		}
	}
	add("--dir", planned.work.Path)
	add("--draft", f.draft)
	for i, other := range planned.others {
		add("--mount", other.Path+":"+planned.mounts[i].Path+either(other.ReadOnly, "", ":rw"))
	}
	add("--hide", withAbsolutePaths(f.Hide)...)
	add("--show", withAbsolutePaths(f.Show)...)
	for i, isSet := range []bool{f.Live, f.ReadOnly, f.WritableGit} {
		if isSet {
			args = append(args, []string{"--live", "--read-only", "--writable-git"}[i])
		}
	}
	return args
}

// parseMount reads DIR[:PATH][:rw]. Without PATH, the folder keeps its own.
func parseMount(value string) (folder api.HostFolder, at string, err error) {
	rest, writable := strings.CutSuffix(value, ":rw")
	if !writable {
		rest = strings.TrimSuffix(rest, ":ro")
	}
	dir, at, hasPlace := strings.Cut(rest, ":")
	if dir == "" || hasPlace && (!filepath.IsAbs(at) || strings.Contains(at, ":")) {
		return folder, "", fmt.Errorf("--mount takes DIR[:PATH][:rw], with an absolute PATH, and not %q", value)
	}
	if !hasPlace {
		at, err = filepath.Abs(dir)
	}
	folder = api.HostFolder{Path: dir, Live: writable, ReadOnly: !writable, HideCredentials: writable}
	return folder, filepath.Clean(at), err
}

func (f folders) all() []api.CreateWorkspaceRequest {
	if f.work.Name == "" {
		return f.others
	}
	return slices.Concat([]api.CreateWorkspaceRequest{f.work}, f.others)
}

// create makes the workspaces that do not exist, and tells the user what they hide.
func (f folders) create(ctx context.Context) error {
	var hidden []string
	for _, request := range f.all() {
		made, err := f.admin.CreateWorkspace(ctx, request)
		if err != nil {
			f.drop(ctx)
			return fmt.Errorf("%s: %w", request.Path, err)
		}
		if slices.Contains(f.quiet, request.Name) {
			continue
		}
		for _, name := range made.Hidden {
			hidden = append(hidden, either(request.Name == f.work.Name, name, filepath.Join(made.Path, name)))
		}
	}
	warnHidden(hidden)
	return nil
}

// drop removes the temporary workspaces, after a use that was refused. Those that it cannot remove expire.
func (f folders) drop(ctx context.Context) {
	for _, request := range f.all() {
		if request.Temporary {
			_, _ = f.admin.DeleteWorkspace(ctx, request.InWorkspace)
		}
	}
}

// isUnnamedDraft reports whether the work is on a draft that the user has not named, and that can change.
func (f folders) isUnnamedDraft() bool {
	return f.work.Temporary && !f.work.Live && !f.work.ReadOnly
}
