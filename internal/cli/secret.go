package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

var secretColumns = []column[api.Secret]{
	{"SECRET", func(s api.Secret) string { return s.Ref }},
	{"SET", func(s api.Secret) string { return ago(s.UpdatedAt) }},
	{"MASKED", func(s api.Secret) string { return either(s.Masked, "yes", "no, too short") }},
	{"ONLY FOR", func(s api.Secret) string { return confinementCell(s.Confinement) }},
}

func confinementCell(c api.Confinement) string {
	switch {
	case c.SSHOnly:
		return "SSH hosts"
	case c.Sealed:
		return "an SSH agent"
	case c.ProjectOwned:
		return "the project's header rules"
	case c.InURL != nil && *c.InURL:
		return strings.Join(c.Hosts, ",") + ", in URLs too"
	}
	return strings.Join(c.Hosts, ",")
}

func (a *app) secretCommand() *cobra.Command {
	return group("secret", "Keep the keys that agents can use and not see",
		a.secretSet(), a.secretImport(), a.secretList(), a.secretRemove(), a.secretForget(), a.secretRotateKey(), a.secretResetVault())
}

// secret reads a name. Its error does not repeat what it was given, which may be the value.
func (s *session) secret(name string) (api.InSecret, error) {
	if name = strings.TrimPrefix(strings.TrimPrefix(name, api.VaultScheme), api.AgentScheme); !regexp.MustCompile(`^` + secretNamePattern + `$`).MatchString(name) {
		return api.InSecret{}, errors.New(`name a secret as SERVICE/KEY, in letters, digits, "_", "." and "-", such as github/token`)
	}
	service, key, _ := strings.Cut(name, "/")
	return api.InSecret{InProject: s.project, Service: service, Key: key}, nil
}

func (a *app) secretSet() *cobra.Command {
	command := &cobra.Command{
		Use: "set SERVICE/KEY", Short: "Store a secret, read from stdin or a prompt",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("the value is never an argument, which ps and your shell's history keep; leave it out for a prompt, or pipe it in")
			}
			return takes(1, 1)(command, args)
		},
		Long: `Store a secret, byte for byte. The value comes from stdin or a prompt, never from an argument.
Text loses the byte order mark that an editor may have put first, and UTF-16 is refused, unless you pass --binary.
With --hosts, --sealed or --ssh-only, it never enters a sandbox. A new value keeps that setting,
unless you pass another, or --plain.`,
		Example: "  sublet secret set github/token\n  sublet secret set deploy/key --sealed < ~/.ssh/deploy_key\n  gh auth token | sublet secret set github/token --hosts github.com,api.github.com",
	}
	trim := command.Flags().Bool("trim", false, "drop the white space around the value, such as the newline of echo")
	binary := command.Flags().Bool("binary", false, "keep a byte order mark, and a value that looks like UTF-16")
	var request api.SetSecretRequest
	command.Flags().StringSliceVar(&request.Hosts, "hosts", nil, "give sandboxes a placeholder, which becomes the value in the headers of HTTPS requests to these `hosts`")
	inURL := command.Flags().Bool("in-url", false,
		"replace the placeholder in the path and query too; new --hosts turn that off, unless you pass it again")
	command.Flags().BoolVar(&request.Sealed, "sealed", false, "keep this SSH key outside, for use through vault-agent://")
	command.Flags().BoolVar(&request.SSHOnly, "ssh-only", false, "keep this SSH key outside, for jobs on SSH hosts alone")
	command.Flags().BoolVar(&request.Plain, "plain", false, "give sandboxes the value itself, as for a new secret")
	command.MarkFlagsMutuallyExclusive("hosts", "sealed", "ssh-only", "plain")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) (err error) {
		if request.InSecret, err = s.secret(args[0]); err != nil {
			return err
		}
		setIf(command.Flags().Changed("in-url"), &request.InURL, inURL)
		value, err := readValue(request.Name())
		if err == nil && !*binary {
			value, err = withoutBOM(value)
		}
		if err != nil {
			return err
		}
		if *trim {
			value = bytes.TrimSpace(value)
		}
		if len(value) == 0 {
			return errors.New("the value is empty; type it at the prompt, or pipe it in")
		}
		request.Value, request.Encoding = base64.StdEncoding.EncodeToString(value), api.Base64
		stored, err := s.SetSecret(ctx, request)
		if err != nil {
			return err
		}
		warnIfUnmasked(stored)
		if bytes.IndexByte(value, '\n') == len(value)-1 && stored.Hosts == nil {
			warn("the value ends in a newline, which was kept; if that is not a part of it, set it again with --trim")
		}
		return a.print(stored, stored.Ref)
	})
	return command
}

// withoutBOM returns a value as a job can use it. A binary one stays as it is.
func withoutBOM(value []byte) ([]byte, error) {
	if text.IsUTF16(value) {
		return nil, errors.New("the value is in UTF-16, which no job can use; save the file as UTF-8, or pass --binary to keep its bytes")
	}
	if text.Valid(value) {
		return bytes.TrimPrefix(value, []byte(text.BOM)), nil
	}
	return value, nil
}

func warnIfUnmasked(stored api.Secret) {
	if !stored.Masked {
		warn("%s is too short to be masked, so a host that repeats it reveals it", stored.Ref)
	}
}

func (a *app) secretList() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List a project's secrets, by name only", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			return printList(a, 0, secretColumns, func(page api.Page) (api.List[api.Secret], error) {
				return s.ListSecrets(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
			})
		}),
	}
}

func (a *app) secretRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm SERVICE/KEY...", Short: "Delete secrets", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Secret, string, error) {
				at, err := s.secret(name)
				if err != nil {
					return api.Secret{}, "", err
				}
				deleted, err := s.DeleteSecret(ctx, at)
				return deleted, deleted.Ref, err
			})
		}),
	}
}

func (a *app) secretForget() *cobra.Command {
	return &cobra.Command{
		Use: "forget SERVICE/KEY...", Short: "Stop masking the earlier values of secrets", Args: takes(1, -1),
		Long: `Workspaces and snapshots mask every value that a secret has had in them. This drops the values
that were replaced or deleted, so any that is still in a file shows in new sandboxes.
The present value stays masked.`,
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.ForgottenMasks, string, error) {
				at, err := s.secret(name)
				if err != nil {
					return api.ForgottenMasks{}, "", err
				}
				forgotten, err := s.ForgetMasks(ctx, at)
				return forgotten, fmt.Sprintf("Forgot %s of %s", count(forgotten.Values, "earlier value"), at.Name()), err
			})
		}),
	}
}

func (a *app) secretRotateKey() *cobra.Command {
	return &cobra.Command{
		Use: "rotate-key", Short: "Encrypt every secret under a new master key", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			rotated, err := s.RotateKey(ctx)
			if err != nil {
				return err
			}
			return a.print(rotated, fmt.Sprintf("Encrypted %s under a new %s; keep a copy of it.\nOnly earlier backups need the old key. Move it away or delete it: %s",
				count(rotated.Secrets, "secret"), masterKeyFile, rotated.OldKeyFile))
		}),
	}
}
