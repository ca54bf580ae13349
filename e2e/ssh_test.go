package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// An sshServer is OpenSSH's, on the internet, with one key that logs in as the test user.
type sshServer struct{ name, port, folder string }

func newSSHServer(t *testing.T) sshServer {
	t.Helper()
	asSingle.need(t)
	testenv.NeedPrograms(t, "sshd", "ssh", "ssh-keygen")
	listener, port := listenOnInternet(t)
	h := sshServer{newName(publicAddress), port, asSingle.folder(t)}
	for name, kind := range map[string]string{"key": "ed25519", "host": "ed25519", "second-host": "ecdsa"} {
		check(t, asSingle.command("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", filepath.Join(h.folder, name)).Run())
	}
	sshd := []string{
		must(exec.LookPath("sshd"))(t), "-i", "-f", os.DevNull, "-E", h.folder + "/log", "-h", h.folder + "/host", "-h", h.folder + "/second-host",
		"-o", "AuthorizedKeysFile=" + h.folder + "/key.pub", "-o", "StrictModes=no", "-o", "PasswordAuthentication=no",
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			socket, _ := conn.(*net.TCPConn).File()
			session := asSingle.command(sshd...)
			session.Stdin, session.Stdout = socket, socket
			if session.Start() == nil {
				go func() { _ = session.Wait() }()
			}
			socket.Close()
			conn.Close()
		}
	}()
	return h
}

func (h sshServer) file(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(h.folder, name)))(t))
}

// keyLines returns lines of the private key that no other key has.
func (h sshServer) keyLines(t *testing.T) []string { return strings.Split(h.file(t, "key"), "\n")[3:5] }

func (h sshServer) command(script string) string {
	return fmt.Sprintf("ssh -o StrictHostKeyChecking=yes -p %s tester@%s %s", h.port, h.name, script)
}

func (s *server) inHost(ref string) api.InSSHHost {
	return api.InSSHHost{InProject: s.project, HostRef: ref}
}

func (h sshServer) declaration(t *testing.T, at api.InSSHHost) api.SetSSHHostRequest {
	return api.SetSSHHostRequest{InSSHHost: at, Address: h.name + ":" + h.port, User: "tester", HostKey: h.file(t, "host.pub"), Secret: "ssh/" + at.HostRef}
}

// declare declares a host and stores its key, and returns the env that asks for an agent.
func (s *server) declare(t *testing.T, ref string, h sshServer, sealed bool) map[string]string {
	t.Helper()
	must(s.admin(t).SetSSHHost(t.Context(), h.declaration(t, s.inHost(ref))))(t)
	must(s.admin(t).SetSecret(t.Context(), api.SetSecretRequest{InSecret: s.inSecret("ssh/" + ref), Value: h.file(t, "key"), Confinement: api.Confinement{Sealed: sealed}}))(t)
	return map[string]string{"SSH_AUTH_SOCK": "vault-agent://ssh/" + ref}
}

func (s *server) ssh(t *testing.T, r api.SSHRunRequest) api.Job {
	t.Helper()
	r.InSSHHost = s.inHost("web")
	return must(s.RunSSH(t.Context(), r))(t)
}

func toItsEnd(command string) api.SSHRunRequest {
	return api.SSHRunRequest{Command: command, JobView: api.JobView{Wait: 120}}
}

func TestAgentListsAndSignsForTheLifeOfItsCommand(t *testing.T) {
	needWorld(t)
	eachMode(t, func(t *testing.T, m mode) {
		s, host := startServer(t, m, "--spares", "0"), newSSHServer(t)
		env := s.declare(t, "web", host, true)
		b := s.online(t, nil)
		withAgent := func(user, cmd string) api.ExecResult {
			return must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: cmd, Env: env, User: user}}))(t)
		}
		for _, user := range b.users() {
			equal(t, "a login as "+user, withAgent(user, host.command("whoami")).Stdout, "tester\n")
		}
		public := strings.Join(strings.Fields(host.file(t, "key.pub"))[:2], " ")
		equal(t, "after attempts to change it", withAgent("", `ssh-keygen -qN '' -t ed25519 -f own; ssh-add own || ssh-add -D || ssh-add -L`).Stdout, public+" vault-agent://ssh/web\n")
		equal(t, "a signed file", withAgent("", "ssh-add -L >key.pub; ssh-keygen -Y sign -n git -f key.pub key.pub && ssh-keygen -Y check-novalidate -n git -s key.pub.sig <key.pub").Outcome, exited(0))
		var purposes []string
		for _, e := range s.events(t, api.EventFilter{Kind: api.KindSecretSign, SandboxID: b.SandboxID}) {
			purposes = append(purposes, e.Secret+" "+e.Arguments["for"])
		}
		equal(t, "the trail", purposes, append(slices.Repeat([]string{"ssh/web a login as tester"}, len(b.users())), "ssh/web a signature for git"))

		socket := strings.TrimSpace(withAgent("", "echo $SSH_AUTH_SOCK").Stdout)
		lacks(t, b.exec(t, "SSH_AUTH_SOCK="+socket+" ssh-add -L").Stdout, public)
		eventually(t, "the sockets are gone", func() bool { return b.sh(t, "ls -A /tmp") == "" })

		whole := s.online(t, env)
		equal(t, "a sandbox's own agent", whole.sh(t, host.command("echo in")), "in\n")
		s.holdsNoneInside(t, host.keyLines(t)...)
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("ssh/web")))(t)
		contains(t, whole.exec(t, host.command("true")).Stderr, "Permission denied")
	})
}

func TestAgentSignsWithEachKindOfKeyAsPeopleSaveIt(t *testing.T) {
	testenv.NeedPrograms(t, "ssh-keygen")
	s := oneProject(t, allGrants...)
	sign := api.RunJobRequest{
		Command: "ssh-add -L >key.pub && ssh-keygen -qY sign -n file -f key.pub key.pub && ssh-keygen -Y check-novalidate -n file -s key.pub.sig <key.pub",
		Env:     map[string]string{"SSH_AUTH_SOCK": "vault-agent://a/b"},
	}
	newKey := func(arguments ...string) string {
		file := filepath.Join(t.TempDir(), "key")
		check(t, exec.Command("ssh-keygen", append([]string{"-q", "-f", file}, arguments...)...).Run())
		return "\uFEFF" + strings.ReplaceAll(string(must(os.ReadFile(file))(t)), "\n", "\r\n") + "\r\n"
	}
	for _, kind := range []string{"-t ed25519", "-t ecdsa", "-t rsa -b 2048", "-t rsa -b 2048 -m PEM", "-t ecdsa -m PKCS8"} {
		s.secret(t, "a/b", newKey(append(strings.Fields(kind), "-N", "")...))
		contains(t, s.job(t, sign).Output, "Good")
	}
	s.secret(t, "a/b", newKey("-t", "ed25519", "-N", "locked"))
	refused(t, errorOf(s.tryJob(t, sign)), api.InvalidArgument, "passphrase")
	s.secret(t, "a/b", "dummy-value")
	refused(t, errorOf(s.tryJob(t, sign)), api.InvalidArgument, "not a private key")
}

func TestEachSecretServesOnlyItsPurpose(t *testing.T) {
	needWorld(t)
	s, host := oneProject(t, allGrants...), newSSHServer(t)
	s.declare(t, "web", host, false)
	s.declare(t, "forge", host, true)
	s.confined(t, "a/b", "dummy-value", "x.test")
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(5)})
	for reference, advice := range map[string]string{
		"vault://ssh/web": "executor_ssh_run", "vault-agent://ssh/web": "executor_ssh_run",
		"vault://ssh/forge": "vault-agent://ssh/forge", "vault-agent://a/b": "vault://a/b",
	} {
		refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Env: map[string]string{"S": reference}})), api.PermissionDenied, advice)
	}
	equal(t, "uses left", s.left(t, api.GrantSecrets), 5)
	o := must(s.Overview(t.Context(), s.project))(t)
	equal(t, "the secrets on offer", o.Secrets, []string{"vault://a/b", "vault-agent://ssh/forge"})
	equal(t, "their hosts", o.SecretHosts, map[string][]string{"vault://a/b": {"x.test"}})
	equal(t, "the SSH hosts", o.SSHHosts[1], api.SSHHost{HostRef: "web", Address: host.name + ":" + host.port, User: "tester", Secret: "ssh/web"})
}

func TestSSHJobIsAJobLikeAnyOther(t *testing.T) {
	needWorld(t)
	s, host := oneProject(t, api.GrantRun, api.GrantSecrets), newSSHServer(t)
	s.declare(t, "web", host, false)
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(100)})
	arguments := fmt.Sprintf(`{"project_id":%q,"host_ref":"web","wait":120,"idempotency_key":"k","command":"cd %s; echo ran >>runs; cat - key; sleep 0.1; echo é >&2; exit 3"}`, s.project.ProjectID, host.folder)
	job := call[api.Job](t, s, "executor_ssh_run", arguments)
	equal(t, "the job", []any{job.Status, job.Outcome, job.HostRef, job.Output}, []any{api.StatusDone, exited(3), "web", "[masked:ssh/web]\né\n"})
	equal(t, "its repeat", call[api.Job](t, s, "executor_ssh_run", arguments), job)
	equal(t, "runs and uses", fmt.Sprint(host.file(t, "runs"), s.left(t, api.GrantSecrets)), "ran\n99")
	equal(t, "its trail", kindsOf(s.events(t, api.EventFilter{JobID: job.JobID})), []string{"command.start:started", "secret.use:ok", "command.end:exited"})
	withChild := toItsEnd("sleep 20 & echo ok")
	withChild.Timeout = 15
	equal(t, "one that leaves a child", s.ssh(t, withChild).Outcome, exited(0))
	equal(t, "a signal", s.ssh(t, toItsEnd("kill -TERM $$")).Outcome, api.Outcome{Reason: api.ReasonSignaled, Signal: "TERM"})

	s.limit(t, api.Limits{MaxJobs: new(1)})
	running := s.ssh(t, api.SSHRunRequest{Command: "trap 'echo bye; exit' TERM; echo up; sleep 30 & wait"})
	queued := s.ssh(t, api.SSHRunRequest{Command: "trap '' TERM; echo $$; sleep 30", Timeout: 3})
	equal(t, "the second", queued.Status, api.StatusQueued)
	s.awaitJobOutput(t, running, "up")
	refused(t, errorOf(s.WriteJobStdin(t.Context(), api.JobStdinRequest{InJob: s.inJob(running)})), api.Conflict, "no stdin")
	running = must(s.cancel(t, running))(t)
	equal(t, "cancelled", string(running.Reason)+" "+running.Output, "killed up\nbye\n")
	queued = s.poll(t, queued, 120)
	equal(t, "timed out", queued.Reason, api.ReasonTimeout)
	eventually(t, "its shell is gone", func() bool { return errorOf(os.Stat("/proc/"+strings.TrimSpace(queued.Output)+"/cwd")) != nil })
	s.holdsNone(t, host.keyLines(t)...)

	refused(t, errorOf(s.RunSSH(t.Context(), api.SSHRunRequest{InSSHHost: s.inHost("other"), Command: "true"})), api.NotFound, "host_ref")
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Secrets: []string{"other/*"}})
	refused(t, errorOf(s.RunSSH(t.Context(), api.SSHRunRequest{InSSHHost: s.inHost("web"), Command: "true"})), api.PermissionDenied, "ssh/web")
}

func TestHostMustProveAPinnedKey(t *testing.T) {
	needWorld(t)
	s, host := oneProject(t, allGrants...), newSSHServer(t)
	s.declare(t, "web", host, false)
	with := func(change func(*api.SetSSHHostRequest)) error {
		r := host.declaration(t, s.inHost("web"))
		change(&r)
		return errorOf(s.admin(t).SetSSHHost(t.Context(), r))
	}
	check(t, with(func(r *api.SetSSHHostRequest) {
		r.HostKey = "\uFEFF# " + r.Address + " SSH-2.0\r\n\r\n[" + host.name + "]:" + host.port + " " + host.file(t, "second-host.pub")
	}))
	equal(t, "by its second key, as ssh-keyscan prints it", s.ssh(t, toItsEnd("true")).Outcome, exited(0))
	for detail, change := range map[string]func(*api.SetSSHHostRequest){
		"not the pinned one": func(r *api.SetSSHHostRequest) { r.HostKey = host.file(t, "key.pub") },
		"cannot log in":      func(r *api.SetSSHHostRequest) { r.User = "nobody" },
		"cannot reach":       func(r *api.SetSSHHostRequest) { r.Address = publicAddress + ":1" },
	} {
		check(t, with(change))
		job := s.ssh(t, toItsEnd("echo ran"))
		equal(t, detail, string(job.Reason)+job.Output, "setup_failed")
		contains(t, job.Detail, detail)
	}
	for argument, change := range map[string]func(*api.SetSSHHostRequest){
		"host_key": func(r *api.SetSSHHostRequest) { r.HostKey = host.file(t, "key") },
		"address":  func(r *api.SetSSHHostRequest) { r.Address = "me@" + r.Address },
		"user":     func(r *api.SetSSHHostRequest) { r.User = "-oProxyCommand=x" },
		"secret":   func(r *api.SetSSHHostRequest) { r.Secret = "key" },
	} {
		refused(t, with(change), api.InvalidArgument, argument)
	}
	s.holdsNone(t, host.keyLines(t)...)
}
