package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

const maxHostKeyBytes = 16 << 10

var sshHostColumns = []column[api.SSHHost]{
	{"HOST", func(h api.SSHHost) string { return h.HostRef }},
	{"LOGIN", func(h api.SSHHost) string { return h.User + "@" + h.Address }},
	{"SECRET", func(h api.SSHHost) string { return h.Secret }},
	{"SET", func(h api.SSHHost) string { return ago(h.UpdatedAt) }},
}

func (a *app) sshCommand() *cobra.Command {
	request := api.SSHRunRequest{Timeout: 24 * 60 * 60}
	command := &cobra.Command{
		Use: "ssh [flags] HOST COMMAND...", Short: "Run a command on one of the project's SSH hosts", Args: takes(2, -1),
		Long: `Run a command on a host that "sublet ssh-host" has declared, as a job. As with ssh,
the words are joined for the host's shell. It gets Ctrl-C, and no stdin.

` + exitStatusHelp,
		Example: "  sublet ssh web 'systemctl --user restart app'",
		RunE: a.attached(func(ctx context.Context, s *session, args []string) error {
			request.InProject, request.HostRef, request.MaxBytes = s.project, args[0], 1
			request.Command = strings.TrimPrefix(strings.Join(args[1:], " "), "-- ")
			return s.attachJob(ctx, false, func() (api.Job, error) { return s.RunSSH(ctx, request) })
		}),
	}
	command.Flags().SetInterspersed(false)
	command.Flags().VarP((*seconds)(&request.Timeout), "timeout", "t", "kill the command after this long, such as 90 or 10m")
	return command
}

func (a *app) sshHostCommand() *cobra.Command {
	return group("ssh-host", "Declare the machines that agents may run commands on", a.sshHostSet(), a.sshHostList(), a.sshHostRemove())
}

func (a *app) sshHostSet() *cobra.Command {
	var request api.SetSSHHostRequest
	command := &cobra.Command{
		Use: "set HOST USER@ADDRESS[:PORT] --secret SERVICE/KEY --host-key FILE", Short: "Declare an SSH host, and pin its key", Args: takes(2, 2),
		Long: `Declare an SSH host, and pin its key. The secret then serves only jobs on it. If the
secret is --sealed, sandboxes can also use it through an agent, as for git.`,
		Example: "  sublet secret set deploy/key < ~/.ssh/deploy_key\n" +
			"  ssh-keyscan web.example.com | sublet ssh-host set web deploy@web.example.com --secret deploy/key --host-key -",
	}
	command.Flags().StringVar(&request.Secret, "secret", "", "the `name` of the secret that holds the private key")
	file := command.Flags().String("host-key", "", "the `file` with the host's public key or ssh-keyscan's lines, or - for stdin")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		at := strings.LastIndex(args[1], "@")
		switch {
		case at < 0 || strings.Contains(args[1], "://"):
			return errors.New("give the login as USER@ADDRESS or USER@ADDRESS:PORT, with no scheme")
		case request.Secret == "" || *file == "":
			return errors.New("--secret and --host-key are both needed; see --help")
		}
		keys, err := readInput(*file, maxHostKeyBytes)
		if err != nil {
			return err
		} else if len(keys) == 0 {
			return errors.New("the host key is empty; if it came from ssh-keyscan, check the address and the port")
		}
		request.InProject, request.HostRef, request.User, request.Address, request.HostKey = s.project, args[0], args[1][:at], args[1][at+1:], string(keys)
		host, err := s.SetSSHHost(ctx, request)
		if err != nil {
			return err
		}
		secret, _ := s.secret(host.Secret)
		if _, err := s.GetSecret(ctx, secret); api.CodeOf(err) == api.NotFound {
			warn(`there is no such secret yet; store the private key with "sublet secret set %s"`, host.Secret)
		}
		return printTable(a, host, []api.SSHHost{host}, sshHostColumns)
	})
	return command
}

func (a *app) sshHostList() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List a project's SSH hosts", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			return printList(a, 0, sshHostColumns, func(page api.Page) (api.List[api.SSHHost], error) {
				return s.ListSSHHosts(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
			})
		}),
	}
}

func (a *app) sshHostRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm HOST...", Short: "Delete SSH hosts", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(ref string) (api.SSHHost, string, error) {
				host, err := s.DeleteSSHHost(ctx, api.InSSHHost{InProject: s.project, HostRef: ref})
				if err != nil {
					return host, "", err
				}
				at, _ := s.secret(host.Secret)
				if secret, err := s.GetSecret(ctx, at); err == nil && !secret.Sealed {
					warn(`unless another host names it, sandboxes can now read the key; "sublet secret rm %s" deletes it`, host.Secret)
				}
				return host, host.HostRef, nil
			})
		}),
	}
}
