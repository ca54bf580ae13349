package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

func (a *app) e2bCommand() *cobra.Command {
	return &cobra.Command{
		Use: "e2b", Short: "Print the variables that point E2B's SDK at the server", Args: takes(0, 0),
		Long: `Print, as lines for a shell, the variables with which a program written for
E2B's SDK runs on Sublet. One of them is the project's token.`,
		Example: `  eval "$(sublet e2b)"` + "\n" + `  sublet e2b --project ci --json`,
		RunE: a.connected(func(_ context.Context, s *session, _ []string) error {
			server, err := s.Locate()
			if err != nil {
				return err
			}
			variables := e2bVariables(strings.TrimSuffix(server, "/"), s.Token)
			var lines []string
			for _, name := range slices.Sorted(maps.Keys(variables)) {
				lines = append(lines, "export "+name+"="+shellescape.Quote(variables[name]))
			}
			return a.print(variables, strings.Join(lines, "\n"))
		}),
	}
}

func e2bVariables(server, token string) map[string]string {
	// Some clients refuse a key without E2B's prefix, and the server takes a token with either.
	if secret, found := strings.CutPrefix(token, "sbl_"); found {
		token = "e2b_" + secret
	}
	return map[string]string{
		"E2B_API_KEY":        token,
		"E2B_API_URL":        server + "/e2b",
		"E2B_SANDBOX_URL":    server,
		"E2B_VOLUME_API_URL": server,
	}
}
