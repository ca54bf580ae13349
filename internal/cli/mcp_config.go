package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"
)

// An mcpLaunch says how a client starts "sublet mcp". No client's set-up has a token in it:
// each is told, in its own syntax, to pass on the variable SUBLET_TOKEN.
type mcpLaunch struct {
	binary string
	args   []string
	// server is the URL of a remote one.
	server     string
	needsToken bool
}

type mcpEntry struct {
	Type    string            `json:"type"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

func (l mcpLaunch) entries(tokenReference string) map[string]mcpEntry {
	env := map[string]string{}
	if l.server != "" {
		env["SUBLET_URL"] = l.server
	}
	if l.needsToken {
		env["SUBLET_TOKEN"] = tokenReference
	}
	return map[string]mcpEntry{"sublet": {Type: "stdio", Command: l.binary, Args: l.args, Env: env}}
}

func (l mcpLaunch) forClaude() string {
	words := []string{"claude", "mcp", "add", "sublet"}
	if l.server != "" {
		words = append(words, "--env", "SUBLET_URL="+l.server)
	}
	if l.needsToken {
		words = append(words, "--env", "SUBLET_TOKEN=${SUBLET_TOKEN}")
	}
	return shellescape.QuoteCommand(append(append(words, "--", l.binary), l.args...))
}

func (l mcpLaunch) forCodex() string {
	if !l.needsToken {
		return "codex mcp add sublet -- " + shellescape.QuoteCommand(append([]string{l.binary}, l.args...))
	}
	// Its command has no flag that passes a variable on. JSON's strings and lists are TOML's too.
	entry := fmt.Sprintf(`command = %s, args = %s, env_vars = ["SUBLET_TOKEN"]`, compactJSON(l.binary), compactJSON(l.args))
	if l.server != "" {
		entry += ", env = {SUBLET_URL = " + compactJSON(l.server) + "}"
	}
	return "in ~/.codex/config.toml, under [mcp_servers]: sublet = {" + entry + "}"
}

func compactJSON[T string | []string | map[string]mcpEntry](value T) string {
	encoded, _ := json.Marshal(value) // which cannot fail for these types
	return string(encoded)
}

const mcpConfig = `To connect an MCP client:
  Claude Code   %[1]s
  Codex         %[2]s
  Cursor        in ~/.cursor/mcp.json: {"mcpServers":%[3]s}
  VS Code       in .vscode/mcp.json: {"servers":%[3]s}`

const mcpConfigForHTTP = `

Or over HTTP:
  Claude Code   claude mcp add --transport http sublet %[1]s --header 'Authorization: Bearer ${SUBLET_TOKEN}'
  Codex         codex mcp add sublet --url %[1]s --bearer-token-env-var SUBLET_TOKEN

%[2]s`

func (a *app) printMCPConfig(flags *pflag.FlagSet, s *session, options url.Values, folderArgs []string) error {
	binary, binaryErr := os.Executable()
	folder, folderErr := a.folder()
	address, addressErr := s.Locate()
	if err := errors.Join(binaryErr, folderErr, addressErr); err != nil {
		return err
	}
	// Without the token that is given here, the agent would get the project of a token file instead.
	launch := mcpLaunch{binary: binary, args: []string{"mcp"}, needsToken: isRemote() || givenToken() != ""}
	for _, name := range []string{"project", "tools", "workspace", "isolation", "results"} {
		if flag := flags.Lookup(name); flag.Value.String() != "" {
			launch.args = append(launch.args, "--"+name, flag.Value.String())
		}
	}
	launch.args = append(launch.args, folderArgs...)
	if isRemote() {
		launch.server = address
	} else if a.statePath != "" {
		launch.args = append(launch.args, "--state", string(folder))
	}
	advice := "Start the client where SUBLET_TOKEN is set."
	if !launch.needsToken {
		advice = "For HTTP, start the client after: export SUBLET_TOKEN=$(cat " + shellescape.Quote(folder.TokenFile(s.project.ProjectID)) + ")"
	}
	text := fmt.Sprintf(mcpConfig, launch.forClaude(), launch.forCodex(), compactJSON(launch.entries("${env:SUBLET_TOKEN}")))
	// Only this command keeps the folders.
	if folderArgs == nil {
		text += fmt.Sprintf(mcpConfigForHTTP, shellescape.Quote(mcpURL(address, options)), advice)
	}
	return a.print(map[string]map[string]mcpEntry{"mcpServers": launch.entries("${SUBLET_TOKEN}")}, text)
}

func mcpURL(server string, options url.Values) string {
	return strings.TrimSuffix(strings.TrimSuffix(server, "/")+"/mcp?"+options.Encode(), "?")
}
