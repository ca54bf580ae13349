package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/internal/cli/stdio"
)

func (a *app) mcpCommand() *cobra.Command {
	var tools, workspaceName string
	var printConfig bool
	command := &cobra.Command{
		Use: "mcp", Short: "Serve MCP on stdin and stdout, for an agent's client to launch", Args: takes(0, 0),
		Long: `Serve MCP on stdin and stdout, with a project's token and never the admin's.
Its sandboxes renew their lease at each call unless the agent says otherwise.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if tools != "" && tools != "rent" && tools != "executor" {
				return errors.New("--tools must be rent or executor")
			}
			s, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			options := url.Values{}
			for name, value := range map[string]string{"tools": tools, "workspace": workspaceName} {
				if value != "" {
					options.Set(name, value)
				}
			}
			if printConfig {
				if err := stdio.Check(command.Context(), s.Client, options); err != nil {
					return err
				}
				return a.printMCPConfig(command.Flags(), s, options)
			}
			options.Set("renew", "true")
			return stdio.Serve(command.Context(), s.Client, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&tools, "tools", "", "offer only one `family` of tools: rent or executor")
	flags.StringVar(&workspaceName, "workspace", "", "the `name` of the workspace for sandboxes and jobs that name none")
	flags.BoolVar(&printConfig, "print-config", false, "print how to connect a client, and exit")
	return command
}

type mcpLaunch struct {
	Type    string            `json:"type"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

func (a *app) printMCPConfig(flags *pflag.FlagSet, s *session, options url.Values) error {
	binary, binaryErr := os.Executable()
	folder, folderErr := a.folder()
	address, addressErr := s.Locate()
	if err := errors.Join(binaryErr, folderErr, addressErr); err != nil {
		return err
	}
	launch := mcpLaunch{Type: "stdio", Command: binary, Args: []string{"mcp"}}
	for _, name := range []string{"project", "tools", "workspace"} {
		if flag := flags.Lookup(name); flag.Value.String() != "" {
			launch.Args = append(launch.Args, "--"+name, flag.Value.String())
		}
	}
	tokenPlace, variables := folder.TokenFile(s.project.ProjectID), ""
	if isRemote() {
		launch.Env = map[string]string{"SUBLET_URL": address, "SUBLET_TOKEN": "TOKEN"}
		tokenPlace, variables = "SUBLET_TOKEN", " --env "+shellescape.Quote("SUBLET_URL="+address)+` --env SUBLET_TOKEN="$SUBLET_TOKEN"`
	} else if givenToken() != "" {
		// Left out, the agent would get the project of a token file instead.
		launch.Env = map[string]string{"SUBLET_TOKEN": "TOKEN"}
		tokenPlace, variables = "SUBLET_TOKEN", ` --env SUBLET_TOKEN="$SUBLET_TOKEN"`
	}
	if !isRemote() && a.statePath != "" {
		launch.Args = append(launch.Args, "--state", string(folder))
	}
	servers := map[string]mcpLaunch{"sublet": launch}
	encoded, err := json.Marshal(servers)
	if err != nil {
		return err
	}
	add := "mcp add sublet" + variables + " -- " + shellescape.QuoteCommand(append([]string{binary}, launch.Args...))
	return a.print(map[string]map[string]mcpLaunch{"mcpServers": servers}, fmt.Sprintf(`To connect an MCP client:

  Claude Code   claude %[1]s
  Codex         codex %[1]s
  Cursor        in ~/.cursor/mcp.json: {"mcpServers":%[2]s}
  VS Code       in .vscode/mcp.json: {"servers":%[2]s}
  Over HTTP     %[3]s with "Authorization: Bearer TOKEN", from %[4]s`,
		add, encoded, mcpURL(address, options), tokenPlace))
}

func mcpURL(server string, options url.Values) string {
	return strings.TrimSuffix(strings.TrimSuffix(server, "/")+"/mcp?"+options.Encode(), "?")
}
