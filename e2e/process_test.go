package e2e

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// sleepers counts the sandbox's sleep processes. Where a child must not live on,
// it sleeps for long, so that a slow machine cannot make a test pass or fail.
func (b box) sleepers(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(b.exec(t, "pgrep -cx -r S,R,D,T sleep").Stdout)
}

func TestExecReturnsWhenItsShellExits(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		detached := b.exec(t, "setsid sleep 600 & echo ok")
		equal(t, "a detached child", detached.Stdout, "ok\n")
		equal(t, "outcome", detached.Outcome, exited(0))

		result := b.exec(t, "mkfifo go; (read <go; echo late; touch alive) & echo ok")
		equal(t, "a child that holds the pipes", result.Stdout, "ok\n")
		b.sh(t, "echo >go; until [ -e alive ]; do sleep 0.02; done")
		eventually(t, "the child's output is kept", func() bool {
			return textOf(b.process(result.ProcessID).output(t, api.OutputQuery{})) == "ok\nlate\n"
		})
	})
}

func TestStdin(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "none", b.sh(t, "cat"), "")
		given := must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: "wc -c </dev/stdin >/dev/stdout"}, Stdin: strings.Repeat("x\x00", 100_000)}))(t)
		equal(t, "text", given.Stdout, "200000\n")

		p := b.startWithStdin(t, "wc -c; sleep 600")
		equal(t, "taken", must(p.send(t, api.Input{Data: "ab"}))(t).WrittenBytes, 2)
		closed := must(p.send(t, api.Input{Data: base64.StdEncoding.EncodeToString([]byte{0xff}), Encoding: api.Base64, Close: true, Await: awaiting(`\d`)}))(t)
		equal(t, "the answer", textOf(closed.Output), "3\n")
		refused(t, errorOf(p.send(t, api.Input{Data: "more"})), api.Conflict, "stdin was closed")
		refused(t, errorOf(b.start(t, "sleep 600").send(t, api.Input{Data: "x"})), api.Conflict, "stdin: true")
	})
}

func TestStdinCanBeRepeatedAndMissNoOutput(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.startWithStdin(t, "echo banner; cat")
		p.await(t, "banner")
		must(p.send(t, api.Input{Data: "abc", InputOffset: new(int64(0))}))(t)
		refused(t, errorOf(p.send(t, api.Input{Data: "e", InputOffset: new(int64(4))})), api.InvalidArgument, "3 bytes")
		for range 2 {
			written := must(p.send(t, api.Input{Data: "bcd", InputOffset: new(int64(1)), Cursor: new(int64(0)), Await: awaiting("d")}))(t)
			equal(t, "taken, and the output", fmt.Sprint(written.WrittenBytes, textOf(written.Output)), "3banner\nabcd")
		}
	})
}

func TestWriteToAProcessThatDoesNotReadSaysWhatWasTaken(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.startWithStdin(t, "until [ -e go ]; do sleep 0.05; done; wc -c")
		data := strings.Repeat("x", 1<<20)
		meanwhile := make(chan error)
		go func() { meanwhile <- errorOf(b.try(t, script("true"))) }()
		written := must(p.send(t, api.Input{Data: data, Close: true}))(t)
		check(t, <-meanwhile)
		if written.WrittenBytes == 0 || written.WrittenBytes == len(data) {
			t.Fatalf("it took %d bytes", written.WrittenBytes)
		}
		b.sh(t, "touch go")
		for data = data[written.WrittenBytes:]; data != ""; {
			data = data[must(p.send(t, api.Input{Data: data, Close: true}))(t).WrittenBytes:]
		}
		equal(t, "what arrived", textOf(p.wait(t)), "1048576\n")
	})
}

func TestNothingPagesOrPrompts(t *testing.T) {
	testenv.NeedPrograms(t, "git", "python3")
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "git log", b.sh(t, `git init -q . && for i in $(seq 60); do git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m "$i"; done
			git log >/dev/null && git --paginate log --oneline | wc -l`), "60\n")
		contains(t, b.exec(t, "read x </dev/tty").Stderr, "No such device")

		b.start(t, `python3 -c '
import http.server as h
class Refuse(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401); self.send_header("WWW-Authenticate", "Basic realm=x"); self.end_headers()
server = h.HTTPServer(("127.0.0.1", 8401), Refuse); print("ready"); server.serve_forever()'`).await(t, "ready")
		asked := b.exec(t, "git ls-remote http://127.0.0.1:8401/repo.git")
		equal(t, "git ls-remote", asked.Outcome, exited(128))
		contains(t, asked.Stderr, "terminal prompts disabled")
	})
}

func TestKillEndsTheWholeTree(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.start(t, `setsid sh -c 'echo up; sleep 600; touch late' & wait`)
		p.await(t, "up")
		equal(t, "outcome", must(p.kill(t, ""))(t).Outcome, api.Outcome{Reason: api.ReasonKilled})
		equal(t, "sleepers", b.sleepers(t), "0")
		equal(t, "files", b.sh(t, "ls"), "")
		equal(t, "a second kill", must(p.kill(t, ""))(t).Reason, api.ReasonKilled)

		p = b.start(t, `sh -c 'trap "exec setsid sleep 600" TERM; echo up; while :; do sleep .05; done' & wait`)
		p.await(t, "up")
		must(p.kill(t, ""))(t)
		equal(t, "an orphan that left its session during the grace", b.sleepers(t), "0")

		left := b.exec(t, "sleep 600 >/dev/null 2>&1 &")
		equal(t, "an ended process", must(b.process(left.ProcessID).kill(t, ""))(t).Outcome, exited(0))
		equal(t, "what it left behind", b.sleepers(t), "0")
	})
}

func TestDaemonsEndWithTheCommandThatStartedThem(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		// Each of its sleeps has left the session, lost its parent and dropped its environment.
		daemons := `(setsid env -i sleep 600 >/dev/null 2>&1 &); `
		if b.sandbox.Features.Sudo {
			daemons += `sudo sh -c 'setsid env -i sleep 600 >/dev/null 2>&1 &'; `
		}
		earlier := b.exec(t, daemons)
		left := strconv.Itoa(strings.Count(daemons, "sleep"))
		eventually(t, "the daemons run", func() bool { return b.sleepers(t) == left })

		timedOut := must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: daemons + "sleep 600"}, TimeoutS: 1}))(t)
		equal(t, "after a timeout", []any{timedOut.Reason, b.sleepers(t)}, []any{api.ReasonTimeout, left})
		for _, signal := range []string{"", "KILL"} {
			p := b.start(t, daemons+"echo up; sleep 600")
			p.await(t, "up")
			must(p.kill(t, signal))(t)
			equal(t, "after a kill with "+signal, b.sleepers(t), left)
		}

		agent, token := s.newToken(t, api.CreateTokenRequest{})
		box{agent, b.InSandbox, b.sandbox}.start(t, daemons+"echo up; sleep 600").await(t, "up")
		must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: token, Terminate: true}))(t)
		equal(t, "after a revocation", b.sleepers(t), left)

		must(b.process(earlier.ProcessID).kill(t, ""))(t)
		equal(t, "after a kill of the command that had exited", b.sleepers(t), "0")
	})
}

func TestKillSendsTermFirst(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.start(t, `trap 'echo bye; exit 0' TERM; sleep 600 & echo up; wait`)
		p.await(t, "up")
		must(p.kill(t, ""))(t)
		equal(t, "output", textOf(p.output(t, api.OutputQuery{})), "up\nbye\n")
	})
}

func TestKillWithASignalSendsOnlyThat(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.startWithStdin(t, `cd $HOME && bash -c 'trap "echo reloaded" HUP; echo up; while :; do read -t 0.1; done'`)
		p.await(t, "up")
		equal(t, "running after HUP", must(p.kill(t, "sighup"))(t).Running, true)
		p.await(t, "reloaded")
		refused(t, errorOf(p.kill(t, "BOGUS")), api.InvalidArgument, "signal")
		equal(t, "outcome", must(p.kill(t, "KILL"))(t).Outcome, api.Outcome{Reason: api.ReasonKilled, Signal: "KILL"})
	})
}

func TestTimeouts(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		within := func(cmd, onTimeout string) api.ExecResult {
			return must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: cmd}, TimeoutS: 1, OnTimeout: onTimeout}))(t)
		}
		stubborn := within(`(trap '' TERM; sleep 600; touch late) & wait`, "")
		equal(t, "a child that ignores TERM", stubborn.TimedOut, true)
		equal(t, "sleepers", b.sleepers(t), "0")

		result := within("echo A; echo B >&2; sleep 600", "")
		equal(t, "output", result.Stdout+"|"+result.Stderr, "A\n|B\n")
		equal(t, "outcome", result.Outcome, api.Outcome{Reason: api.ReasonTimeout})
		equal(t, "timed out, and not running", result.TimedOut && !result.Running, true)

		behind := within("echo A; until [ -e go ]; do sleep 0.05; done; echo B", api.OnTimeoutBackground)
		equal(t, "timed out, and running", behind.TimedOut && behind.Running, true)
		b.sh(t, "touch go")
		rest := b.process(behind.ProcessID).output(t, api.OutputQuery{Cursor: behind.Cursor, Await: awaiting("B")})
		equal(t, "all output", behind.Stdout+textOf(rest), "A\nB\n")

		limited := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: "sleep 600"}, TimeoutS: 1})
		equal(t, "a background process", limited.wait(t).Reason, api.ReasonTimeout)
	})
}

func TestScriptIsNotInTheShellsArguments(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "in a list", b.sh(t, "pgrep -f marker-51c9; echo rc=$?"), "rc=1\n")
		for _, cmd := range []string{"pgrep -f marker-51c9", "time pgrep -f 'marker-51c9'", "command pgrep -f marker-51c9", "cd / && export A=$HOME && . /dev/null && pgrep -f marker-51c9"} {
			equal(t, cmd, b.exec(t, cmd).Outcome, exited(1))
		}
		equal(t, "as under bash -c", b.sh(t, `echo "$0 $#"; shopt -q login_shell || ls /proc/self/fd | xargs`), "bash 0\n0 1 2 3\n")
	})
}

func TestHowCommandsEnd(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		missing, notProgram := b.exec(t, "no-such-prog"), b.exec(t, "/etc/passwd")
		equal(t, "missing", missing.Outcome, exited(127))
		contains(t, missing.Stderr, "no-such-prog")
		equal(t, "not a program", notProgram.Outcome, exited(126))
		contains(t, notProgram.Stderr, "/etc/passwd")
		equal(t, "a crash", b.exec(t, `sh -c 'kill -SEGV $$'`).Outcome, api.Outcome{Reason: api.ReasonSignaled, Signal: "SEGV"})
		equal(t, "a broken pipe", b.sh(t, "yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141\n")

		list := must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox, Page: api.Page{Limit: 3}}))(t)
		oldest := must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox, Page: api.Page{Cursor: *list.NextCursor}}))(t)
		equal(t, "the last page", oldest, api.List[api.Process]{Data: []api.Process{{
			ProcessID: missing.ProcessID, Cmd: "no-such-prog", Cwd: "/work", Outcome: exited(127), OutputBytes: int64(len(missing.Stderr)),
			StartedAt: oldest.Data[0].StartedAt, EndedAt: oldest.Data[0].EndedAt,
		}}})
	})
}

func TestCommandsSetting(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Env: map[string]string{"A": "sandbox", "B": "sandbox", "PAGER": "sandbox"}})
		in := func(c api.Command) (api.ExecResult, error) { return b.try(t, api.ExecRequest{Command: c}) }
		equal(t, "defaults", b.sh(t, `echo $(id -u) $USER $HOME $PWD $(umask)`), "1000 user /home/user /work 0022\n")
		equal(t, "characters in é", b.sh(t, "x=é; echo ${#x}"), "1\n")
		layered := must(in(api.Command{Cmd: `echo $A $B $PAGER "${EMPTY-unset}" $PWD`, Cwd: "../tmp", Env: map[string]string{"B": "call", "EMPTY": ""}}))(t)
		equal(t, "later wins", layered.Stdout, "sandbox call sandbox  /tmp\n")
		equal(t, "a long script", b.sh(t, "x="+strings.Repeat("y", 200<<10)+"\necho ${#x}"), fmt.Sprintln(200<<10))

		refused(t, errorOf(in(api.Command{Cmd: "pwd", Cwd: "/no/such"})), api.InvalidArgument, "cwd")
		refused(t, errorOf(in(api.Command{Cmd: "pwd", Cwd: "/etc/passwd"})), api.InvalidArgument, "cwd")
		refused(t, errorOf(in(api.Command{Cmd: "id", User: "nosuch"})), api.InvalidArgument, "user")
		refused(t, errorOf(in(api.Command{Cmd: "true", Env: map[string]string{"A=B": "c"}})), api.InvalidArgument, "env")
		equal(t, "processes after the refusals", len(must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox}))(t).Data), 4)

		if !b.sandbox.Features.RootUser {
			refused(t, errorOf(in(api.Command{Cmd: "id", User: "root"})), api.Unsupported, "subordinate ids")
			return
		}
		equal(t, "root", b.shAs(t, "root", "echo $(id -u) $HOME; touch ~/x /work/x"), "0 /root\n")
		equal(t, "a system account", b.shAs(t, "nobody", "id -u"), "65534\n")
	})
}

func TestKilledScriptDoesNotGoOnWhenItsChildDies(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	// As text, the ids of the script's children then sort before its own.
	b.sh(t, "until (( $(echo $BASHPID) >= 80 )); do :; done")
	// Those that ignore TERM only make the signalling take long.
	p := b.start(t, `for i in {1..20}; do (:); done; sleep 600 & first=$!
		trap '' TERM; for i in {1..600}; do sleep 600 & done; trap - TERM
		sleep 0.5; echo up; wait $first; echo went on`)
	p.await(t, "up")
	must(p.kill(t, ""))(t)
	equal(t, "output", textOf(p.wait(t)), "up\n")
}
