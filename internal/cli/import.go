package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/dotenv"
)

const (
	maxEnvFileBytes = 1 << 20
	// A value that is shorter than this is more likely a setting, such as "true" or "production".
	likelySecretBytes = 12
)

func (a *app) secretImport() *cobra.Command {
	command := &cobra.Command{
		Use: "import SERVICE FILE", Short: "Store each variable of a .env file as SERVICE/NAME", Args: takes(2, 2),
		Long: `Store each variable of a .env file, or of stdin if FILE is "-", as SERVICE/NAME.
Comments, "export" and quotes are understood, and $NAME is not expanded.
If a line cannot be read, nothing is stored.`,
		Example: "  sublet secret import app .env --only API_KEY,DATABASE_URL",
	}
	only := command.Flags().StringSlice("only", nil, "take only the variables of these `names`")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		if _, err := s.secret(args[0] + "/key"); err != nil {
			return fmt.Errorf(`SERVICE comes first, and is a name such as app; usage: %s`, command.UseLine())
		}
		entries, err := readEnvFile(args[1], *only)
		if err != nil {
			return err
		}
		stored, err := s.storeAll(ctx, args[0], entries)
		if err != nil {
			return fmt.Errorf("%s: %w", args[1], err)
		}
		warn("stored %s in the project %s", count(len(stored), "secret"), s.project.ProjectID)
		return printTable(a, api.List[api.Secret]{Data: stored}, stored, secretColumns)
	})
	return command
}

func (s *session) storeAll(ctx context.Context, service string, entries []dotenv.Entry) (all []api.Secret, err error) {
	names := make([]api.InSecret, len(entries))
	for i, entry := range entries {
		if names[i], err = s.secret(service + "/" + entry.Name); err != nil {
			return nil, fmt.Errorf("line %d: %w", entry.Line, err)
		}
	}
	var short []string
	for i, entry := range entries {
		stored, err := s.store(ctx, names[i], []byte(entry.Value), nil)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w (the lines before it were stored)", entry.Line, err)
		}
		if all = append(all, stored); stored.Masked && len(entry.Value) < likelySecretBytes {
			short = append(short, names[i].Name())
		}
	}
	if short != nil {
		warn(`these have short values, which are masked wherever they occur; if they are no secrets, "sublet secret rm" them: %s`, strings.Join(short, " "))
	}
	return all, nil
}

// readEnvFile returns the entries that have a value: all, or only the named ones.
func readEnvFile(name string, only []string) ([]dotenv.Entry, error) {
	content, err := readInput(name, maxEnvFileBytes)
	if err != nil {
		return nil, err
	}
	all, err := dotenv.Parse(string(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, wanted := range only {
		if !slices.ContainsFunc(all, func(e dotenv.Entry) bool { return e.Name == wanted }) {
			return nil, fmt.Errorf("%s has no variable %s", name, wanted)
		}
	}
	var entries []dotenv.Entry
	for _, entry := range all {
		switch {
		case entry.Value == "":
			// A stray line of base64 looks just like this, so it is told even if unwanted, and without its name.
			warn("%s: line %d has no value, and is skipped", name, entry.Line)
		case only != nil && !slices.Contains(only, entry.Name):
		case len(entry.Value) > api.MaxSecretBytes:
			return nil, fmt.Errorf("%s: line %d: the value is longer than its limit of %d KiB", name, entry.Line, api.MaxSecretBytes>>10)
		default:
			entries = append(entries, entry)
		}
	}
	if entries == nil {
		return nil, fmt.Errorf("%s has no NAME=VALUE line", name)
	}
	return entries, nil
}
