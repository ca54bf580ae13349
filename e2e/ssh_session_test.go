package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestSSHRunsCommands(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		l := b.login(t)
		equal(t, "both streams and the status", l.run(t, `whoami; pwd; printf 'e\0\377' >&2; exit 7`),
			outcome{"user\n/work\n", "e\x00\xff", 7})
		equal(t, "stdin up to its end", l.local(t, `printf 'a\0b' | ssh -F config box 'wc -c'`), "3\n")
		equal(t, "a shell with no terminal", l.local(t, `echo 'shopt login_shell' | ssh -F config -T box | xargs`),
			"login_shell on\n")
		equal(t, "a child's late output", l.run(t, `(sleep 0.3; echo late) & echo early`).stdout, "early\nlate\n")
		equal(t, "input that nobody reads", l.local(t, `ssh -F config box 'echo done' </dev/zero`), "done\n")
		equal(t, "variables, but no secret", l.local(t,
			`ssh -F config -o 'SetEnv=A=1 B=vault://a/b' box 'echo "$A,${B-unset}"'`), "1,unset\n")
		equal(t, "death by a signal", l.run(t, `kill -9 $$`).status, 255)

		session := must(l.dial(t).NewSession())(t)
		stdout := must(session.StdoutPipe())(t)
		check(t, session.Start("echo ready; exec sleep 600"))
		must(bufio.NewReader(stdout).ReadString('\n'))(t)
		check(t, session.Signal(ssh.SIGUSR1))
		ended, _ := errors.AsType[*ssh.ExitError](session.Wait())
		equal(t, "the signal that was sent", ended.Signal(), "USR1")
	})
}

func TestSSHLosesNoOutputPastTheLogsCap(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		b := startServer(t, m, "--log-cap", "1MiB", "--spares", "0").rent(t, api.CreateSandboxRequest{})
		l := b.login(t)
		want := b.sh(t, "head -c 24M /dev/urandom >big; sha256sum <big")
		equal(t, "down, to a slow reader", l.local(t,
			`ssh -F config box tar c . | (sleep 0.5; tar x); sha256sum <big`), want)
		equal(t, "up and down at once", l.local(t, `ssh -F config box cat <big | sha256sum`), want)
		equal(t, "on stderr", l.local(t, `ssh -F config box 'cat big >&2' 2>&1 | sha256sum`), want)
	})
}

func TestSSHShellHasATerminalAndIsHungUp(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		command := b.login(t).command("ssh", "box")
		command.Env = append(command.Environ(), "TERM=vt220")
		w := watchTerminal(t, command)
		w.await(t, "$ ")
		fmt.Fprintln(w, `echo "on $TERM"; until [ "$(stty size)" = "41 123" ]; do sleep 0.05; done; echo re''sized`)
		w.await(t, "on vt220")
		check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 41, Cols: 123}))
		w.await(t, "resized")

		fmt.Fprintln(w, "sleep 600")
		eventually(t, "it sleeps", func() bool { return b.runs(t, "sleep 600") })
		fmt.Fprint(w, "\x03")
		eventually(t, "Ctrl-C has ended that", func() bool { return !b.runs(t, "sleep 600") })

		fmt.Fprintln(w, "nohup sleep 601 >/dev/null 2>&1 & sleep 602")
		eventually(t, "both sleep", func() bool { return b.runs(t, "sleep 601") && b.runs(t, "sleep 602") })
		check(t, command.Process.Kill())
		eventually(t, "the shell has been hung up", func() bool {
			running := api.ListProcessesRequest{InSandbox: b.InSandbox, Running: true}
			return len(must(b.ListProcesses(t.Context(), running))(t).Data) == 0 && !b.runs(t, "sleep 602")
		})
		equal(t, "nohup's command lives on", b.runs(t, "sleep 601"), true)
	})
}

func TestSSHSessionEndsWithItsClientThoughAChildHoldsItsOutput(t *testing.T) {
	b := oneProject(t, api.GrantRent).rent(t, api.CreateSandboxRequest{})
	command := b.login(t).command("ssh", "box", "setsid sleep 603 & echo early")
	startAndRead(t, command)
	eventually(t, "the child sleeps", func() bool { return b.runs(t, "sleep 603") })
	check(t, command.Process.Kill())
	eventually(t, "the session has ended", func() bool {
		running := api.ListProcessesRequest{InSandbox: b.InSandbox, Running: true}
		return len(must(b.ListProcesses(t.Context(), running))(t).Data) == 0
	})
}

func TestSSHCommandIsHungUpWhenTheServerDies(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		b := startServer(t, m, "--spares", "0").rent(t, api.CreateSandboxRequest{})
		l := b.login(t)
		held := l.hold(t, "box", "sleep 600 & echo ready; wait")
		b.crash(t)
		equal(t, "ssh's status", statusOf(held), 255)
		eventually(t, "the command has gone", func() bool { return !b.runs(t, "sleep 600") })
		equal(t, "the same access and host key afterwards", l.run(t, "echo back"), outcome{stdout: "back\n"})
	})
}

func TestSSHCopiesFilesUnchangedAndMasksAllElse(t *testing.T) {
	testenv.NeedPrograms(t, "rsync", "git")
	eachProject(t, func(t *testing.T, s *server) {
		value := "0" + newValue() // git's messages end with 0, which masking would hold back
		env := s.secret(t, "service/key", value)
		var variable string
		for variable = range env {
			break
		}
		b := s.rent(t, api.CreateSandboxRequest{Env: env})
		b.sh(t, `mkdir 'a dir'; cd 'a dir'; echo $`+variable+` | tee one.txt .hidden.txt ~/home.txt >two.txt
			head -c 3M /dev/urandom >big; git init -q; git config core.compression 0; git add .
			git -c user.name=n -c user.email=e@example.test commit -qm first`)
		l := b.login(t)
		for name, script := range map[string]string{
			"sftp":       `echo 'get "a dir/one.txt" got' | sftp -F config -b - box >&2; cat got`,
			"scp":        `scp -F config 'box:a dir/one.txt' got; cat got`,
			"old scp":    `mkdir old; scp -O -F config 'box:a\ dir/*o.txt' old; cat old/*`,
			"from home":  `scp -O -F config 'box:~/home.txt' got; cat got`,
			"rsync":      `rsync -a 'box:/work/a dir/' synced; cat synced/one.txt`,
			"a wildcard": `rsync -a 'box:a*/*n*.txt' matched/; cat matched/$(ls -A matched)`,
			"git":        `git clone -q 'box:/work/a dir' cloned; cat cloned/one.txt`,
		} {
			equal(t, "by "+name, l.local(t, "rm -f got; "+script), value+"\n")
		}

		l.local(t, `ln -s one.txt synced/link; chmod 750 synced/big; touch -d 2020-01-01 synced/big; rm -rf synced/.git
			rsync -a synced/ box:by-rsync; scp -rp -F config synced box:by-scp
			scp -O -rp -F config synced box:by-old-scp
			printf '%s\n' 'mkdir d' 'put -p synced/big d/x' 'rename d by-sftp' 'rename by-sftp/x by-sftp/big' \
				'ln -s big by-sftp/link' 'ls -l by-sftp' 'df' | sftp -F config -b - box`)
		for _, folder := range []string{"by-rsync", "by-scp", "by-old-scp", "by-sftp"} {
			equal(t, folder, b.sh(t, "cmp 'a dir/big' "+folder+"/big && stat -c '%a %U %.4y' "+folder+"/big"),
				"750 user 2020\n")
		}
		equal(t, "links", b.sh(t, "readlink by-rsync/link by-sftp/link"), "one.txt\nbig\n")
		contains(t, finish(t, l.command("scp", "synced/big", "box:/proc/x")).stderr, "/proc/x")

		for _, args := range [][]string{
			{"box", "echo $" + variable},
			{"box", "scp -t x </dev/null; echo $" + variable},
			{"box", "rsync --server --version && cat a*/one.txt"},
			{"box", "scp -f $" + variable + " </dev/zero"},
			{"-tt", "box", "cat a*/one.txt"},
		} {
			shown := finish(t, l.command("ssh", args...))
			contains(t, shown.stdout+shown.stderr, "service/key")
			lacks(t, shown.stdout+shown.stderr, value)
		}
		listed := must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox}))(t)
		for _, p := range listed.Data {
			lacks(t, textOf(b.process(p.ProcessID).output(t, api.OutputQuery{})), value)
		}
	})
}

// serveEcho starts a server on the sandbox's port 7000, which answers with all that it was sent, reversed.
func (b box) serveEcho(t *testing.T) {
	t.Helper()
	b.start(t, `python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("listening")
while True:
    with server.accept()[0] as c:
        c.sendall(c.makefile("rb").read()[::-1])'`).await(t, "listening")
}

func TestSSHForwardsOnlyToTheSandboxsLoopback(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.serveEcho(t)
		l := b.login(t)
		equal(t, "by -W", l.local(t, `printf 'a\0c' | ssh -F config -W localhost:7000 box`), "c\x00a")

		socket := filepath.Join(b.mode.folder(t), "socket")
		free := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		free.Close()
		l.hold(t, "-L", socket+":127.0.0.1:7000", "-D", free.Addr().String(), "-o", "ExitOnForwardFailure=yes",
			"-o", "ServerAliveInterval=1", "box", "echo ready; sleep 600")
		local := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}))(t)
		defer local.Close()
		fmt.Fprint(local, "by -L")
		check(t, local.CloseWrite())
		equal(t, "by -L", string(must(io.ReadAll(local))(t)), "L- yb")
		socks := must(proxy.SOCKS5("tcp", free.Addr().String(), nil, proxy.Direct))(t)
		must(socks.Dial("tcp", "localhost:7000"))(t).Close()

		onHost := must(net.Listen("tcp", "127.0.0.2:0"))(t)
		defer onHost.Close()
		ownName := strings.TrimSpace(b.sh(t, "uname -n"))
		for destination, why := range map[string]string{
			onHost.Addr().String():               "only ports of the sandbox's own loopback",
			ownName + ":7000":                    "only ports of the sandbox's own loopback",
			strings.TrimPrefix(b.url, "http://"): "nothing in the sandbox takes connections",
		} {
			contains(t, finish(t, l.command("ssh", "-W", destination, "box")).stderr, why)
		}
		reverse := l.command("ssh", "-o", "ExitOnForwardFailure=yes", "-R", "7001:"+free.Addr().String(), "box", "true")
		contains(t, finish(t, reverse).stderr, "remote port forwarding failed")

		c := l.dial(t)
		session := must(c.NewSession())(t)
		for _, request := range []string{"auth-agent-req@openssh.com", "x11-req"} {
			equal(t, request, must(session.SendRequest(request, true, nil))(t), false)
		}
		equal(t, "an unknown subsystem is refused", session.RequestSubsystem("netconf") != nil, true)
		contains(t, fmt.Sprint(errorOf(c.Dial("unix", socket))), "only sessions")
	})
}

func TestSSHSessionKeepsARenewingLeaseAndEndsWithItsSandbox(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Renew: new(true)})
		l := b.login(t)
		held := l.hold(t, "box", "echo ready; sleep 600")
		must(b.ExtendSandbox(t.Context(), api.ExtendSandboxRequest{InSandbox: b.InSandbox, TimeoutS: 1}))(t)
		// A list is no call on the sandbox.
		eventually(t, "the lease has outlasted its deadline with no other call", b.renewsUnasked(t))
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		equal(t, "ssh's status", statusOf(held), 255)
		late := l.run(t, "true")
		equal(t, "the next one's", late.status, 255)
		contains(t, late.stderr, "terminated")
	})
}

// renewsUnasked returns a condition that holds once the sandbox is listed as live well past its present deadline.
func (b box) renewsUnasked(t *testing.T) func() bool {
	deadline := must(b.GetSandbox(t.Context(), b.InSandbox))(t).TimeoutAt
	return func() bool {
		late := time.Since(deadline) > 2*time.Second
		if !slices.Contains(b.listed(t, api.ListSandboxesRequest{}), b.SandboxID) {
			t.Fatal("the sandbox has ended")
		}
		return late
	}
}
