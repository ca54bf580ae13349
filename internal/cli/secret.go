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
	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
)

var secretColumns = []column[api.Secret]{
	{"SECRET", func(s api.Secret) string { return s.Ref }},
	{"SET", func(s api.Secret) string { return ago(s.UpdatedAt) }},
	{"MASKED", func(s api.Secret) string { return either(s.Masked, "yes", "no, too short") }},
	{"ONLY FOR", func(s api.Secret) string { return confinementCell(s.Confinement) }},
}

func confinementCell(c api.Confinement) string {
	if c.Sealed {
		return "an SSH agent"
	}
	return strings.Join(c.Hosts, ",")
}

func (a *app) secretCommand() *cobra.Command {
	return group("secret", "Keep the keys that agents can use and not see",
		a.secretSet(), a.secretImport(), a.secretList(), a.secretRemove(), a.secretRotateKey(), a.secretResetVault())
}

// secret reads a name. Its error does not repeat what it was given, which may be the value.
func (s *session) secret(name string) (api.InSecret, error) {
	if name = strings.TrimPrefix(strings.TrimPrefix(name, api.VaultScheme), api.AgentScheme); !regexp.MustCompile(`^` + secretNamePattern + `$`).MatchString(name) {
		return api.InSecret{}, errors.New(`name a secret as SERVICE/KEY, in letters, digits, "_", "." and "-", such as github/token`)
	}
	service, key, _ := strings.Cut(name, "/")
	return api.InSecret{InProject: s.project, Service: service, Key: key}, nil
}

// store stores a value. With a nil confinement, the secret keeps the one that it has: a new value must not open it up.
func (s *session) store(ctx context.Context, at api.InSecret, value []byte, confinement *api.Confinement) (api.Secret, error) {
	if confinement == nil {
		earlier, err := s.GetSecret(ctx, at)
		if confinement = &earlier.Confinement; err != nil && api.CodeOf(err) != api.NotFound {
			return api.Secret{}, err
		}
	}
	stored, err := s.SetSecret(ctx, api.SetSecretRequest{InSecret: at, Value: base64.StdEncoding.EncodeToString(value), Encoding: api.Base64, Confinement: *confinement})
	if _, unusable := ssh.ParsePrivateKey(bytes.TrimSpace(bytes.TrimPrefix(value, []byte("\uFEFF")))); err == nil && stored.Sealed && unusable != nil {
		warn(`%s will not work: it is not a private key in OpenSSH's format or in PEM, or it has a passphrase, which "ssh-keygen -p" takes off`, stored.Ref)
	}
	if err == nil && !stored.Masked {
		warn("%s is too short to be masked, and will show in output", stored.Ref)
	}
	return stored, err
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
With --hosts or --sealed, it never enters a sandbox. A new value keeps those settings, unless you pass others.`,
		Example: "  sublet secret set github/token\n  sublet secret set deploy/key --sealed < ~/.ssh/deploy_key\n  gh auth token | sublet secret set github/token --hosts github.com,api.github.com",
	}
	trim := command.Flags().Bool("trim", false, "drop the white space around the value, such as the newline of echo")
	var given api.Confinement
	command.Flags().StringSliceVar(&given.Hosts, "hosts", nil, "give sandboxes a placeholder, which becomes the value in the headers of HTTPS requests to these `hosts`")
	command.Flags().BoolVar(&given.Sealed, "sealed", false, "keep this SSH key outside, for use through vault-agent://")
	plain := command.Flags().Bool("plain", false, "give sandboxes the value itself, as for a new secret")
	command.MarkFlagsMutuallyExclusive("hosts", "sealed", "plain")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		var confinement *api.Confinement
		setIf(*plain || given.Sealed || given.Hosts != nil, &confinement, &given)
		at, err := s.secret(args[0])
		if err != nil {
			return err
		}
		value, err := readValue(at.Name())
		if err != nil {
			return err
		}
		if *trim {
			value = bytes.TrimSpace(value)
		}
		if len(value) == 0 {
			return errors.New("the value is empty; type it at the prompt, or pipe it in")
		}
		stored, err := s.store(ctx, at, value, confinement)
		if err != nil {
			return err
		}
		if bytes.IndexByte(value, '\n') == len(value)-1 && stored.Hosts == nil && !stored.Sealed {
			warn("the value ends in a newline, which was kept; if that is not a part of it, set it again with --trim")
		}
		return a.print(stored, stored.Ref)
	})
	return command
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
