package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

const (
	// sshSuffix follows a sandbox's name or id in the host that ssh is given.
	sshSuffix = ".sublet"
	// hostKeyAlias is the one name under which the server's key is pinned, whatever the sandbox.
	hostKeyAlias = "sublet"
)

// sshConfigFormat leaves out a host with a quote in it, since ssh passes the host to a shell, in quotes.
const sshConfigFormat = `Host *%s "!*'*"
  User user
  ProxyCommand %s
  HostKeyAlias %s
  UserKnownHostsFile %s
  StrictHostKeyChecking yes
  CheckHostIP no
  UpdateHostKeys no
  ForwardAgent no
  ServerAliveInterval 30`

func (a *app) sandboxSSHConfig() *cobra.Command {
	return &cobra.Command{
		Use: "ssh-config", Short: `Print lines for ~/.ssh/config, after which "ssh SANDBOX.sublet" works`,
		Long: `Print lines for ~/.ssh/config, after which "ssh SANDBOX.sublet" works, and so do sftp, scp, rsync and
editors. They hold no key and no token, and do not expire: each connection is opened with your token.
The server's host key is pinned in a file in the state folder.`,
		Example: "  sublet sandbox ssh-config >>~/.ssh/config\n  ssh $box.sublet",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, s *session, _ []string) error {
			// Only the host key is wanted of it.
			access, err := s.SSHAccess(ctx, api.SSHAccessRequest{InProject: s.project, ExpiresS: 1})
			if err != nil {
				return err
			}
			knownHosts, err := a.pinHostKey(access.HostKey)
			if err != nil {
				return err
			}
			proxy, err := a.sshProxyCommand(s.project.ProjectID)
			if err != nil {
				return err
			}
			if strings.ContainsAny(proxy+knownHosts, "\r\n") || strings.ContainsAny(knownHosts, `"\`) {
				return errors.New("ssh cannot read a path with a line break, a double quote or a backslash; " +
					"choose another folder with --state")
			}
			if givenToken() != "" {
				warn("the lines hold no token, so SUBLET_TOKEN must be set wherever ssh or an editor runs")
			}
			config := fmt.Sprintf(sshConfigFormat,
				sshSuffix, escapePercent(proxy)+" '%n'", hostKeyAlias, `"`+escapePercent(knownHosts)+`"`)
			return a.print(map[string]string{"config": config, "host_key": access.HostKey}, config)
		}),
	}
}

func escapePercent(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// pinHostKey returns a known_hosts file with only this key. Its name comes
// from the key, so that the lines for one server never come to trust another.
func (a *app) pinHostKey(key string) (string, error) {
	folder, err := a.folder()
	if err != nil {
		return "", err
	}
	if err := folder.Create(); err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(key))
	name := fmt.Sprintf("ssh-%x.known_hosts", digest[:8])
	return folder.Path(name), folder.WriteLine(name, hostKeyAlias+" "+key)
}

// sshProxyCommand names the server and the project in full, since an editor starts ssh with other variables.
func (a *app) sshProxyCommand(project string) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	folder, err := a.folder()
	if err != nil {
		return "", err
	}
	return shellescape.QuoteCommand([]string{
		"env", "SUBLET_URL=" + strings.TrimSpace(os.Getenv("SUBLET_URL")),
		binary, "sandbox", "ssh-proxy", "--state", string(folder), "--project", project, "--",
	}), nil
}

func (a *app) sandboxSSHProxy() *cobra.Command {
	return &cobra.Command{
		Use: "ssh-proxy SANDBOX", Short: "Carry an SSH connection on stdin and stdout, as ssh-config's ProxyCommand",
		Args: takes(1, 1),
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			conn, err := s.DialSSH(ctx, api.InSandbox{SandboxID: strings.TrimSuffix(args[0], sshSuffix)})
			if err != nil {
				return err
			}
			defer conn.Close()
			go func() {
				_, _ = io.Copy(conn, os.Stdin) // if the server has left, the other copy ends too
				_ = conn.CloseWrite()
			}()
			_, _ = io.Copy(os.Stdout, conn) // ssh says so if the connection broke
			return nil
		}),
	}
}
