// Package cli is the sublet command. Apart from those that work on a state folder
// itself, its commands are clients of a server's REST routes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/internal/state"
)

// app holds the flags that every command has.
type app struct {
	statePath string
	project   string
	json      bool
	// stopping says that the command starts a server only in order to stop it.
	stopping bool
}

// Main runs the command line and returns the exit status.
func Main() int {
	status, err := 0, newRoot().ExecuteContext(context.Background())
	if chosen, ok := errors.AsType[*exit](err); ok {
		status, err = chosen.status, chosen.cause
	} else if err != nil {
		status = 1
	}
	if err != nil {
		warn("%s", inOurWords.Replace(err.Error()))
	}
	if ranOutOfTime(err) {
		warn("%s", longerLease)
	}
	return status
}

func newRoot() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "sublet",
		Short: "Sandboxes for AI agents, on any Linux machine",
		Long: `Sublet runs commands in isolated sandboxes, for agents over MCP and REST, and for you.

Commands use the server at SUBLET_URL with SUBLET_TOKEN. Without those, they use
the one in the local state folder, and start it in the background if none runs.`,
		Example:       "  sublet run -- python3 -c 'print(6 * 7)'\n  sublet mcp --print-config",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&a.statePath, "state", os.Getenv("SUBLET_STATE"),
		"the state `folder` (SUBLET_STATE; otherwise ~/.local/state/sublet, or /var/lib/sublet for root)")
	root.PersistentFlags().StringVarP(&a.project, "project", "p", os.Getenv("SUBLET_PROJECT"), `the project's `+"`id`"+` (SUBLET_PROJECT; otherwise the token's, or "default")`)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for programs")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf(`%w; see "%s --help"`, err, command.CommandPath())
	})
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Work", []*cobra.Command{a.runCommand(), a.agentCommand(), a.sandboxCommand(), a.jobCommand(), a.workspaceCommand(), a.snapshotCommand(), a.buildCommand(), a.sshCommand(), a.recipeCommand(), a.mcpCommand(), a.e2bCommand()}},
		{"Drafts", []*cobra.Command{a.draftsCommand(), a.diffCommand(), a.applyCommand(), a.syncCommand(), a.discardCommand(), a.undoCommand()}},
		{"Administration", []*cobra.Command{a.projectCommand(), a.grantCommand(), a.tokenCommand(), a.secretCommand(), a.sshHostCommand(), a.imageCommand(), a.auditCommand(), a.uiCommand()}},
		{"The server", []*cobra.Command{a.serveCommand(), a.stopCommand(), a.doctorCommand(), a.backupCommand(), a.restoreCommand(), a.nodeCommand(), a.migrateCommand(), a.versionCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, command := range section.commands {
			command.GroupID = section.title
		}
		root.AddCommand(section.commands...)
	}
	a.addCompletions(root)
	return root
}

func (a *app) folder() (state.Folder, error) { return state.Find(a.statePath) }

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: short, RunE: func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf(`unknown command %q; see "%s --help"`, args[0], command.CommandPath())
		}
		return command.Help()
	}}
	parent.AddCommand(commands...)
	return parent
}

// takes checks the number of arguments. A negative most is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: takes(0, 0), RunE: func(*cobra.Command, []string) error {
		build := map[string]string{"version": version(), "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
		return a.print(build, fmt.Sprintf("sublet %s (%s, %s)", build["version"], build["go"], build["platform"]))
	}}
}
