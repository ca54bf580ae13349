package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestSSHAccessIsForOneKeyAndOneSandbox(t *testing.T) {
	testenv.NeedPrograms(t, "ssh-keygen")
	s := oneProject(t, allGrants...)
	b, other := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{})
	keys := b.login(t)
	ask := func(publicKey string) (api.SSHAccess, error) {
		request := api.SSHAccessRequest{InProject: s.project, SandboxID: b.SandboxID, PublicKey: publicKey}
		return s.SSHAccess(t.Context(), request)
	}
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		access := must(ask(keys.local(t, fmt.Sprintf("ssh-keygen -q -N '' -t %s -f %[1]s; cat %[1]s.pub", kind))))(t)
		equal(t, "a private key for a caller who has one", access.PrivateKey, "")
		access.PrivateKey = keys.get(t, kind)
		equal(t, kind, loginWith(t, access).run(t, "echo in"), outcome{stdout: "in\n"})
	}

	wrongKey, wrongSandbox := keys.SSHAccess, keys.SSHAccess
	wrongKey.PrivateKey = keys.get(t, "ed25519")
	wrongSandbox.User = strings.Replace(keys.User, b.SandboxID, other.SandboxID, 1)
	for _, access := range []api.SSHAccess{wrongKey, wrongSandbox} {
		contains(t, loginWith(t, access).run(t, "true").stderr, "Permission denied (publickey)")
	}

	refused(t, errorOf(ask(keys.PrivateKey)), api.InvalidArgument, ".pub")
	refused(t, errorOf(ask(`command="true" `+keys.get(t, "rsa.pub"))), api.InvalidArgument, ".pub")
	weak := keys.local(t, "ssh-keygen -q -N '' -t rsa -b 1024 -f weak; cat weak.pub")
	refused(t, errorOf(ask(weak)), api.InvalidArgument, "2048")
	stranger := s.newProject(t, allGrants...)
	theirs := api.SSHAccessRequest{InProject: stranger.project, SandboxID: b.SandboxID}
	refused(t, errorOf(stranger.SSHAccess(t.Context(), theirs)), api.NotFound)
	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	refused(t, errorOf(ask("")), api.SandboxEnded)
}

func TestSSHAccessIsAuditedWithoutItsKey(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--log-level", "debug", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	result := s.tool(t, "executor_ssh_access", `{"project_id":"default","sandbox_id":"`+b.SandboxID+`"}`)
	l := loginWith(t, decode[api.SSHAccess](t, string(result.Structured)))
	l.run(t, "echo audited")
	var events []api.Event
	eventually(t, "the connection's end is recorded", func() bool {
		events = s.events(t, api.EventFilter{SandboxID: b.SandboxID})
		return len(events) >= 6
	})
	var told []string
	for _, e := range events {
		told = append(told, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Outcome, " ", e.Command)))
	}
	slices.Sort(told)
	equal(t, "the events", told, []string{
		"command.end exited echo audited", "command.start started echo audited", "sandbox.create ok",
		"ssh.access ok", "ssh.connect ok", "ssh.connect started",
	})
	fingerprint := strings.Fields(l.local(t, "ssh-keygen -l -f key"))[1]
	contains(t, string(must(json.Marshal(events))(t)), fingerprint)

	mistaken := api.SSHAccessRequest{InProject: s.project, PublicKey: l.PrivateKey}
	refused(t, errorOf(s.SSHAccess(t.Context(), mistaken)), api.InvalidArgument)
	s.holdsNone(t, strings.Split(l.PrivateKey, "\n")[3:5]...)
}

func TestSSHAccessEndsAndCutsItsConnections(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		toBox := api.SSHAccessRequest{SandboxID: b.SandboxID}
		cutBy := func(l login, end func(), why string) {
			t.Helper()
			held := l.hold(t, "box", "echo ready; sleep 600")
			end()
			equal(t, "ssh's status", statusOf(held), 255)
			contains(t, l.run(t, "true").stderr, why, "Permission denied")
		}

		brief := s.access(t, api.SSHAccessRequest{SandboxID: b.SandboxID, ExpiresS: 10})
		cutBy(brief, func() {}, "has expired")

		tokenEnds := time.Now().Add(time.Hour).Truncate(time.Second)
		holder, id := s.newToken(t, api.CreateTokenRequest{ExpiresAt: tokenEnds})
		byToken := holder.access(t, toBox)
		equal(t, "it expires with its token", byToken.ExpiresAt.Unix(), tokenEnds.Unix())
		cutBy(byToken, func() {
			must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id}))(t)
		}, "revoked")

		cutBy(s.access(t, toBox), func() {
			must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantRent}))(t)
		}, string(api.GrantRent))

		s.grant(t, api.GrantRent, api.SetGrantRequest{})
		eventually(t, "the commands have been hung up", func() bool { return !b.runs(t, "sleep 600") })
	})
}

func TestSSHAccessWithNoSandboxRentsOneForEachConnection(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		noneIsLive := func() bool { return len(s.listed(t, api.ListSandboxesRequest{})) == 0 }
		l := s.access(t, api.SSHAccessRequest{})
		equal(t, "nothing is rented yet", noneIsLive(), true)
		l.local(t, `echo kept >file; scp -F config file box:; ssh -F config box touch /tmp/gone`)
		equal(t, "the next connection", l.run(t, "cat file; ls /tmp"), outcome{stdout: "kept\n"})
		job := s.job(t, api.RunJobRequest{Command: "grep -q kept file", Workspace: "default"})
		equal(t, "a job finds it too", job.ExitCode, new(0))
		eventually(t, "the sandboxes have ended", noneIsLive)

		holder, id := s.newToken(t, api.CreateTokenRequest{})
		holder.access(t, api.SSHAccessRequest{}).hold(t, "box", "echo ready; sleep 600")
		must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id}))(t)
		eventually(t, "the sandbox has ended with the token", noneIsLive)
		ended := must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{State: "all"}))(t).Data[0]
		equal(t, "why", ended.EndReason, api.EndTerminated)

		s.grant(t, api.GrantRent, api.SetGrantRequest{Limit: new(0)})
		contains(t, l.run(t, "true").stderr, string(api.GrantRent))
	})
}

func TestSSHLimitsAProjectsChannels(t *testing.T) {
	l := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{}).login(t)
	first := l.dial(t)
	for range 511 {
		must(first.NewSession())(t)
	}
	last := must(first.NewSession())(t)
	contains(t, fmt.Sprint(errorOf(first.NewSession())), "512 SSH sessions")
	last.Close()
	eventually(t, "there is room again", func() bool { return l.run(t, "true").status == 0 })
}

func TestSSHLimitsAProjectsConnections(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	l := b.login(t)
	var last *ssh.Client
	for range 128 {
		last = l.dial(t)
		must(last.NewSession())(t)
	}
	contains(t, l.run(t, "true").stderr, "128 SSH connections")
	refused(t, errorOf(s.DialSSH(t.Context(), b.InSandbox)), api.QuotaExceeded, "128 SSH connections")
	last.Close()
	eventually(t, "there is room again", func() bool { return l.run(t, "true").status == 0 })
}

func TestSSHConfigNeedsNoKeyAndOutlastsTheServer(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{})
		run, config := s.configuredSSH(t)
		lacks(t, config, s.Token)
		host := b.SandboxID + ".sublet"
		for _, user := range b.users() {
			equal(t, "as "+user, run(user+"@"+host, "whoami"), outcome{stdout: user + "\n"})
		}
		contains(t, run("nobody-here@"+host, "true").stderr, "not an account")
		contains(t, run("lse_0.sublet", "true").stderr, "no sandbox")

		// The proxy starts another, on another port.
		s.stop(t, syscall.SIGTERM)
		equal(t, "after a restart", run(host, "whoami"), outcome{stdout: "user\n"})

		pinned := must(filepath.Glob(s.state.Path("*.known_hosts")))(t)[0]
		otherKey := sharedServer(t, m).access(t, api.SSHAccessRequest{}).HostKey
		check(t, os.WriteFile(pinned, []byte("sublet "+otherKey+"\n"), 0o600))
		contains(t, run(host, "true").stderr, "Host key verification failed")
	})
}

func TestSSHWakesASandboxByItsName(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{Name: "Dev.1"})
	b.sh(t, "echo kept >file")
	b.putOnDisk(t)
	l := s.access(t, api.SSHAccessRequest{SandboxID: "Dev.1"})
	equal(t, "with a key", l.run(t, "cat file"), outcome{stdout: "kept\n"})
	b.putOnDisk(t)
	run, _ := s.configuredSSH(t)
	equal(t, "by ssh-config", run("Dev.1.sublet", "cat file"), outcome{stdout: "kept\n"})

	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	s.rent(t, api.CreateSandboxRequest{Name: "Dev.1"})
	contains(t, l.run(t, "true").stderr, "terminated")
}

func TestSSHReachesASandboxThroughAnyNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home, entry := f.add(t, "home"), f.add(t, "entry", noRoom...)
	b := home.rent(t, api.CreateSandboxRequest{})
	b.serveEcho(t)
	through := func(l login) login {
		l.Port = entry.access(t, api.SSHAccessRequest{}).Port
		return loginWith(t, l.SSHAccess)
	}
	l := through(b.via(entry).login(t))
	equal(t, "a command", l.run(t, "echo out; echo err >&2; exit 3"), outcome{"out\n", "err\n", 3})
	equal(t, "a port", l.local(t, `printf abc | ssh -F config -W localhost:7000 box`), "cba")
	l.local(t, `head -c 8M /dev/urandom >big; scp -F config big box:; ssh -F config box cat big | cmp - big`)
	contains(t, finish(t, l.command("ssh", "-W", "localhost:7001", "box")).stderr, "nothing in the sandbox")

	check(t, l.hold(t, "box", "echo ready; sleep 600").Process.Kill())
	eventually(t, "the command has been hung up", func() bool { return !b.runs(t, "sleep 600") })
	equal(t, "a new sandbox, on the node with room", entry.access(t, api.SSHAccessRequest{}).run(t, "echo in"),
		outcome{stdout: "in\n"})

	run, _ := home.configuredSSH(t)
	equal(t, "by ssh-config", run(b.SandboxID+".sublet", "echo in"), outcome{stdout: "in\n"})
	tunnel := must(entry.DialSSH(t.Context(), b.InSandbox))(t)
	defer tunnel.Close()
	contains(t, must(bufio.NewReader(tunnel).ReadString('\n'))(t), "SSH-2.0-Sublet")

	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	contains(t, l.run(t, "true").stderr, "terminated")
}

func TestSSHLimitsHandshakesAndLeavesThePortToTheAPI(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	l := s.rent(t, api.CreateSandboxRequest{}).login(t)
	greet := func(parts ...string) (net.Conn, string) {
		conn := must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))(t)
		t.Cleanup(func() { conn.Close() })
		for _, part := range parts {
			fmt.Fprint(conn, part)
		}
		answer, _ := bufio.NewReader(conn).ReadString('\n')
		return conn, answer
	}
	var last net.Conn
	var answer string
	for range 256 {
		last, answer = greet("SS", "H-2.0-test\r\n")
		equal(t, "the greeting", answer, "SSH-2.0-Sublet\r\n")
	}
	_, answer = greet("SSH-2.0-test\r\n")
	equal(t, "one too many", answer, "")
	_, answer = greet("S", "EARCH / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	contains(t, answer, "HTTP/1.1 401")
	last.Close()
	eventually(t, "there is room again", func() bool { return l.run(t, "true").status == 0 })
}
