package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

const maxHostKeyBytes = 4 << 20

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
secret is --sealed, sandboxes can also use it through an agent, as for git.
Of a known_hosts file, only the lines for this address and port count.`,
		Example: "  sublet secret set deploy/key < ~/.ssh/deploy_key\n" +
			"  ssh-keyscan web.example.com | sublet ssh-host set web deploy@web.example.com --secret deploy/key --host-key -",
	}
	command.Flags().StringVar(&request.Secret, "secret", "", "the `name` of the secret that holds the private key")
	file := command.Flags().String("host-key", "", "the `file` with the host's public key, ssh-keyscan's lines or known_hosts, or - for stdin")
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		at := strings.LastIndex(args[1], "@")
		switch {
		case at < 0 || strings.Contains(args[1], "://"):
			return errors.New("give the login as USER@ADDRESS or USER@ADDRESS:PORT, with no scheme")
		case request.Secret == "" || *file == "":
			return errors.New("--secret and --host-key are both needed; see --help")
		}
		keys, err := readText(*file, maxHostKeyBytes)
		if err != nil {
			return err
		} else if keys == "" {
			return errors.New("the host key is empty; if it came from ssh-keyscan, check the address and the port")
		}
		request.InProject, request.HostRef, request.User, request.Address, request.HostKey = s.project, args[0], args[1][:at], args[1][at+1:], keys
		host, err := s.SetSSHHost(ctx, request)
		if err != nil {
			return err
		}
		if s.lacksSecret(ctx, host.Secret) {
			warn(`there is no such secret yet; store the private key with "sublet secret set %s"`, host.Secret)
		}
		return printTable(a, host, []api.SSHHost{host}, sshHostColumns)
	})
	return command
}

// lacksSecret looks in the list, since asking for a missing secret would leave a refusal in the audit trail.
func (s *session) lacksSecret(ctx context.Context, name string) bool {
	for secret, err := range client.All(ctx, s.ListSecrets, api.ListInProjectRequest{InProject: s.project}) {
		if err != nil || secret.Service+"/"+secret.Key == name {
			return false
		}
	}
	return true
}

// warnOfForeignKeys points out a host with two keys of one type, which one machine seldom has.
// Pinned keys carry no names, so only the operator can tell which are the host's own.
func warnOfForeignKeys(host api.SSHHost) {
	seen := map[string]bool{}
	for line := range strings.Lines(host.HostKey) {
		keyType, _, _ := strings.Cut(line, " ")
		if seen[keyType] {
			warn(`%s trusts several %s keys; if some are other machines', declare it again with "sublet ssh-host set"`,
				host.HostRef, keyType)
			return
		}
		seen[keyType] = true
	}
}

func (a *app) sshHostList() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List a project's SSH hosts", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			return printList(a, 0, sshHostColumns, func(page api.Page) (api.List[api.SSHHost], error) {
				hosts, err := s.ListSSHHosts(ctx, api.ListInProjectRequest{InProject: s.project, Page: page})
				for _, host := range hosts.Data {
					warnOfForeignKeys(host)
				}
				return hosts, err
			})
		}),
	}
}

func (a *app) sshHostRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm HOST...", Short: "Delete SSH hosts; their keys stay closed to sandboxes", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(ref string) (api.SSHHost, string, error) {
				host, err := s.DeleteSSHHost(ctx, api.InSSHHost{InProject: s.project, HostRef: ref})
				return host, host.HostRef, err
			})
		}),
	}
}
