package e2e

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A login is OpenSSH's settings, in a folder of their own, in which the host "box" is a sandbox.
type login struct {
	api.SSHAccess
	folder string
}

// access asks for SSH access with a new key.
func (s *server) access(t *testing.T, r api.SSHAccessRequest) login {
	t.Helper()
	r.InProject = s.project
	return loginWith(t, must(s.SSHAccess(t.Context(), r))(t))
}

func (b box) login(t *testing.T) login {
	t.Helper()
	return b.access(t, api.SSHAccessRequest{SandboxID: b.SandboxID})
}

func loginWith(t *testing.T, access api.SSHAccess) login {
	t.Helper()
	testenv.NeedPrograms(t, "ssh", "scp", "sftp")
	l := login{access, t.TempDir()}
	l.put(t, "key", access.PrivateKey)
	l.put(t, "known_hosts", fmt.Sprintf("[%s]:%d %s\n", access.Host, access.Port, access.HostKey))
	l.put(t, "config", fmt.Sprintf("Host box\nHostName %s\nPort %d\nUser %s\n"+
		"IdentityFile %[4]s/key\nUserKnownHostsFile %[4]s/known_hosts\n"+
		"IdentitiesOnly yes\nIdentityAgent none\nStrictHostKeyChecking yes\nBatchMode yes\n",
		access.Host, access.Port, access.User, l.folder))
	return l
}

func (l login) put(t *testing.T, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(l.folder, name)), 0o700))
	check(t, os.WriteFile(filepath.Join(l.folder, name), []byte(content), 0o600))
}

func (l login) get(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(l.folder, name)))(t))
}

// command returns ssh, scp or sftp with the login's settings.
func (l login) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, append([]string{"-F", "config"}, args...)...)
	command.Dir = l.folder
	return command
}

func (l login) run(t *testing.T, script string) outcome {
	t.Helper()
	return finish(t, l.command("ssh", "box", script))
}

// local runs a script that must succeed in the login's folder, where git and rsync use its settings too.
func (l login) local(t *testing.T, script string) string {
	t.Helper()
	command := exec.Command("bash", "-e", "-o", "pipefail", "-c", script)
	command.Dir = l.folder
	remoteShell := "ssh -F " + filepath.Join(l.folder, "config")
	command.Env = append(os.Environ(), "RSYNC_RSH="+remoteShell, "GIT_SSH_COMMAND="+remoteShell)
	result := finish(t, command)
	if result.status != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
	return result.stdout
}

// hold starts ssh, and returns once its script has printed a line.
func (l login) hold(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	command := l.command("ssh", args...)
	stdout := must(command.StdoutPipe())(t)
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Process.Kill() })
	must(bufio.NewReader(stdout).ReadString('\n'))(t)
	return command
}

// dial logs in with Go's client, for what OpenSSH's cannot send.
func (l login) dial(t *testing.T) *ssh.Client {
	t.Helper()
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.HostKey))
	check(t, err)
	c := must(ssh.Dial("tcp", net.JoinHostPort(l.Host, strconv.Itoa(l.Port)), &ssh.ClientConfig{
		User:            l.User,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(must(ssh.ParsePrivateKey([]byte(l.PrivateKey)))(t))},
		HostKeyCallback: ssh.FixedHostKey(hostKey),
	}))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

// runs reports whether a sandbox has a process with exactly this command line.
func (b box) runs(t *testing.T, commandLine string) bool {
	t.Helper()
	return strings.TrimSpace(b.exec(t, "pgrep -fx '"+commandLine+"'").Stdout) != ""
}

// configuredSSH returns a function that runs ssh with the lines of "sublet sandbox ssh-config", as the server's user.
func (s *server) configuredSSH(t *testing.T) (run func(args ...string) outcome, config string) {
	t.Helper()
	testenv.NeedPrograms(t, "ssh")
	printed := finish(t, s.cli("sandbox", "ssh-config"))
	equal(t, "ssh-config's stderr", printed.stderr, "")
	file := filepath.Join(s.mode.folder(t), "config")
	check(t, os.WriteFile(file, []byte(printed.stdout), 0o644))
	return func(args ...string) outcome {
		own := []string{"ssh", "-F", file, "-o", "BatchMode=yes", "-o", "IdentityFile=none", "-o", "IdentityAgent=none"}
		command := s.mode.command(append(own, args...)...)
		command.Env = append(command.Env, "SHELL=/bin/sh", "SUBLET_LISTEN=127.0.0.1:0")
		return finish(t, command)
	}, printed.stdout
}
