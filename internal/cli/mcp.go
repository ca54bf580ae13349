package cli

import (
	"cmp"
	"errors"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/internal/cli/stdio"
	"github.com/sublet-sh/sublet/internal/mcpclient"
)

func (a *app) mcpCommand() *cobra.Command {
	var tools, workspaceName, results, isolation string
	var printConfig bool
	var folder folderFlags
	command := &cobra.Command{
		Use: "mcp", Short: "Serve MCP on stdin and stdout, for an agent's client to launch", Args: takes(0, 0),
		Long: `Serve MCP on stdin and stdout, with a project's token and never the admin's.
Unless the agent says otherwise, its sandboxes renew their lease while they are in use,
sleep when they are idle, and wake at the next call.

With --dir, they work on a draft of that folder. Edits to the folder are there for the next
command, and what a command changes is applied when it ends, apart from files that git
ignores; "sublet undo" takes that back. With --draft as well, nothing is applied.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if tools != "" && tools != "rent" && tools != "executor" {
				return errors.New("--tools must be rent or executor")
			}
			if results != "" && results != mcpclient.Text && results != mcpclient.Both {
				return errors.New("--results must be text or both")
			}
			s, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			given, err := folder.plan(a, s, workspaceName)
			if err != nil {
				return err
			}
			kept := newAgentFolders(s, given)
			options := url.Values{}
			for name, value := range map[string]string{
				"tools": tools, "workspace": cmp.Or(kept.work.Name, workspaceName), "results": results,
				"isolation": isolation,
			} {
				if value != "" {
					options.Set(name, value)
				}
			}
			if printConfig {
				if err := stdio.Check(command.Context(), s.Client, options); err != nil {
					return err
				}
				return a.printMCPConfig(command.Flags(), s, options, folder.arguments(given))
			}
			options.Set("renew", "true")
			options.Set("sleep", "true")
			if err := kept.create(command.Context()); err != nil {
				return err
			}
			defer kept.leave(command.Context())
			return stdio.Serve(command.Context(), s.Client, options, kept)
		},
	}
	flags := command.Flags()
	flags.StringVar(&tools, "tools", "", "offer only one `family` of tools: rent or executor")
	flags.StringVar(&workspaceName, "workspace", "", "the `name` of the workspace for sandboxes and jobs that name none")
	flags.StringVar(&results, "results", "",
		"the `form` of results: text, or both text and structuredContent (default: what suits the client)")
	flags.StringVar(&isolation, "isolation", "",
		"the `kind` of isolation for sandboxes and jobs that name none: bubblewrap or gvisor")
	folder.register(command)
	flags.BoolVar(&printConfig, "print-config", false, "print how to connect a client, and exit")
	return command
}
