package cli

import (
	"context"
	"errors"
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
Comments, "export" and quotes are understood. Nothing is expanded, so a value such as ${NAME}
is refused unless it is in single quotes. If a line is refused, nothing is stored.
A value of under 4 bytes cannot be masked, and is skipped.`,
		Example: "  sublet secret import app .env --only API_KEY,DATABASE_URL",
	}
	only := command.Flags().StringSlice("only", nil, "take only the variables of these `names`")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		at, err := s.secret(args[0] + "/key")
		if err != nil {
			return fmt.Errorf(`SERVICE comes first, and is a name such as app; usage: %s`, command.UseLine())
		}
		file, err := readEnvFile(args[1], *only)
		if err != nil {
			return err
		}
		imported, err := s.importEnv(ctx, at.Service, file)
		if err != nil {
			return err
		}
		file.report(imported)
		warn("stored %s in the project %s", count(len(imported.Data), "secret"), s.project.ProjectID)
		return printTable(a, api.List[api.Secret]{Data: imported.Data}, imported.Data, secretColumns)
	})
	return command
}

// An envFile is the entries of a file that are to be imported.
type envFile struct {
	name    string
	entries []dotenv.Entry
}

func (f envFile) refuse(entry dotenv.Entry, cause error) error {
	return fmt.Errorf("%s: line %d: %w", f.name, entry.Line, cause)
}

// readEnvFile returns the entries that have a value: all, or only the named ones.
func readEnvFile(path string, only []string) (envFile, error) {
	file := envFile{name: inputName(path)}
	content, err := readText(path, maxEnvFileBytes)
	if err != nil {
		return file, err
	}
	all, err := dotenv.Parse(content)
	if err != nil {
		return file, fmt.Errorf("%s: %w", file.name, err)
	}
	for _, wanted := range only {
		if !slices.ContainsFunc(all, func(e dotenv.Entry) bool { return e.Name == wanted }) {
			return file, fmt.Errorf("%s has no variable %s", file.name, wanted)
		}
	}
	var refusals []error
	for _, entry := range all {
		switch {
		case entry.Value == "" && entry.Problem == nil:
			// A stray line of base64 looks just like this, so it is told even if unwanted, and without its name.
			warn("%s: line %d has no value, and is skipped", file.name, entry.Line)
		case only != nil && !slices.Contains(only, entry.Name):
		case entry.Problem != nil:
			refusals = append(refusals, file.refuse(entry, entry.Problem))
		case len(entry.Value) > api.MaxSecretBytes:
			tooLong := fmt.Errorf("the value is longer than its limit of %d KiB", api.MaxSecretBytes>>10)
			refusals = append(refusals, file.refuse(entry, tooLong))
		default:
			file.entries = append(file.entries, entry)
		}
	}
	if refusals == nil && file.entries == nil {
		return file, fmt.Errorf("%s has no NAME=VALUE line", file.name)
	}
	return file, errors.Join(refusals...)
}

func (s *session) importEnv(ctx context.Context, service string, file envFile) (api.ImportedSecrets, error) {
	request := api.ImportSecretsRequest{InProject: s.project, Service: service, Env: map[string]string{}}
	for _, entry := range file.entries {
		if _, err := s.secret(service + "/" + entry.Name); err != nil {
			return api.ImportedSecrets{}, file.refuse(entry, err)
		}
		request.Env[entry.Name] = entry.Value
	}
	imported, err := s.ImportSecrets(ctx, request)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		// The server starts with the name of the secret that it refuses.
		for _, entry := range file.entries {
			if strings.HasPrefix(refusal.Message, service+"/"+entry.Name+": ") {
				return imported, file.refuse(entry, err)
			}
		}
	}
	return imported, err
}

// report tells what the operator may not expect of an import.
func (f envFile) report(imported api.ImportedSecrets) {
	var short []string
	for _, entry := range f.entries {
		i := slices.IndexFunc(imported.Data, func(s api.Secret) bool { return s.Key == entry.Name })
		if i < 0 {
			warn("%s: line %d is skipped, since the value of %s is too short to be masked", f.name, entry.Line, entry.Name)
			continue
		}
		stored := imported.Data[i]
		warnIfUnmasked(stored)
		if entry.KeepsDollar {
			warn("%s: line %d: its $ is stored as it is, where a shell would expand it; single quotes make them agree", f.name, entry.Line)
		}
		if stored.Masked && len(entry.Value) < likelySecretBytes {
			short = append(short, stored.Service+"/"+stored.Key)
		}
	}
	if short != nil {
		warn(`these have short values, which are masked wherever they occur; if they are no secrets, "sublet secret rm" them before they are used: %s`, strings.Join(short, " "))
	}
}
