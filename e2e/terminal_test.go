package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func (b box) terminal(t *testing.T, cmd string) proc {
	t.Helper()
	return b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: cmd}, PTY: true})
}

func (p proc) typeAndAwait(t *testing.T, keys, pattern string) string {
	t.Helper()
	written := must(p.send(t, api.Input{Data: keys, Await: awaiting(pattern)}))(t)
	if !*written.Matched {
		t.Fatalf("%q did not appear: %+v", pattern, written)
	}
	return textOf(written.Output)
}

func TestProcessGetsATerminal(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		p := b.terminal(t, `stty size; echo $TERM >/dev/tty; stat -c %U $(tty) >&2; read x; stty size; cat; echo over`)
		equal(t, "at the start", textOf(p.await(t, "user\r\n")), "24 80\r\nxterm-256color\r\nuser\r\n")
		equal(t, "the record", must(b.ResizeTerminal(t.Context(), api.ResizeRequest{InProcess: p.InProcess, TerminalSize: api.TerminalSize{Cols: 132, Rows: 50}}))(t).PTY, true)
		p.typeAndAwait(t, "\n", "50 132")
		must(p.send(t, api.Input{Close: true}))(t)
		equal(t, "after Ctrl-D", p.wait(t).Outcome, exited(0))

		p = b.terminal(t, "sh -c 'echo up; exec sleep 600'")
		p.await(t, "up")
		must(p.send(t, api.Input{Data: "\x03"}))(t)
		equal(t, "after Ctrl-C", p.wait(t).Outcome, api.Outcome{Reason: api.ReasonSignaled, Signal: "INT"})
		for range 20 {
			equal(t, "lines of a quick command", strings.Count(textOf(b.terminal(t, "seq 3000").wait(t)), "\r\n"), 3000)
		}
		equal(t, "after a time with no descriptor", textOf(b.terminal(t, `exec sh -c 'sleep .1; echo prompt >/dev/tty' </dev/null >log 2>&1`).wait(t)), "prompt\r\n")
		plain := b.startWithStdin(t, "cat")
		refused(t, errorOf(b.ResizeTerminal(t.Context(), api.ResizeRequest{InProcess: plain.InProcess})), api.Conflict, "pty: true")
		refused(t, errorOf(b.DialTerminal(t.Context(), api.TerminalRequest{InProcess: plain.InProcess})), api.Conflict, "pty: true")
	})
}

func TestTerminalsOfASandboxAreBounded(t *testing.T) {
	onlyBubblewrap(t, "terminals are not the host's, and cost only the sandbox's memory")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	equal(t, "terminals", b.sh(t, `n=0; while ((n < 300)) && exec {fd}<>/dev/ptmx; do ((++n)); done 2>/dev/null; echo $n`), "256\n")
}

func TestTerminalMasksSecrets(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", "first-dummy-line\nsecond-dummy-line")})
	lacks(t, textOf(b.terminal(t, `echo "$S"`).wait(t)), "dummy")
}

// A viewer is a WebSocket to a terminal.
type viewer struct {
	*websocket.Conn
	cursor   int64
	messages []api.TerminalMessage
}

func (p proc) view(t *testing.T, cursor int64) *viewer {
	t.Helper()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + p.Token}}}
	socket, _, err := websocket.Dial(t.Context(), fmt.Sprint(p.url, p.path(), "/terminal?cursor=", cursor), options) //nolint:bodyclose // the body is the socket
	check(t, err)
	v := &viewer{Conn: socket, cursor: cursor}
	t.Cleanup(func() { _ = v.CloseNow() })
	return v
}

// read returns the output up to some text, or with none up to a message that is not a cursor.
func (v *viewer) read(t *testing.T, until string) (text string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for until == "" || !strings.Contains(text, until) {
		kind, data, err := v.Read(ctx)
		if check(t, err); kind == websocket.MessageBinary {
			text, v.cursor = text+string(data), v.cursor+int64(len(data))
		} else if message := decode[api.TerminalMessage](t, string(data)); message.Cursor != nil {
			equal(t, "the cursor", *message.Cursor, v.cursor)
		} else if v.messages = append(v.messages, message); until == "" {
			break
		}
	}
	return text
}

func TestTerminalCanBeAttachedAgain(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	p := s.rent(t, api.CreateSandboxRequest{}).terminal(t, `stty -echo; echo ready; while read x; do echo "got $x $(stty size)"; done; exit 4`)
	first := p.view(t, 0)
	first.read(t, "ready\r\n")
	check(t, wsjson.Write(t.Context(), first.Conn, api.TerminalMessage{Type: api.TerminalResize}))
	first.read(t, "")
	equal(t, "a size of nothing", first.messages[0].Error.Code, api.InvalidArgument)
	check(t, wsjson.Write(t.Context(), first.Conn, api.TerminalMessage{Type: api.TerminalResize, TerminalSize: api.TerminalSize{Cols: 100, Rows: 30}}))
	check(t, first.Write(t.Context(), websocket.MessageBinary, []byte("one\n")))
	equal(t, "the answer", first.read(t, "\n"), "got one 30 100\r\n")

	s.crash(t)
	p.typeAndAwait(t, "two\n", "two")
	second := p.view(t, first.cursor)
	check(t, second.Write(t.Context(), websocket.MessageText, []byte("three\n\x04")))
	equal(t, "what it had missed, and the rest", second.read(t, ""), "got two 30 100\r\ngot three 30 100\r\n")
	equal(t, "the end", *second.messages[0].Outcome, exited(4))
}

func TestClientTypesOnATerminal(t *testing.T) {
	p := oneProject(t, api.GrantRent).rent(t, api.CreateSandboxRequest{}).terminal(t, `read x; echo "got $x $(stty size)"; exit 4`)
	terminal := must(p.DialTerminal(t.Context(), api.TerminalRequest{InProcess: p.InProcess}))(t)
	defer terminal.Close()
	check(t, terminal.Resize(t.Context(), api.TerminalSize{Cols: 100, Rows: 30}))
	check(t, terminal.Send(t.Context(), []byte("one\n")))
	for shown := ""; ; {
		output, message, err := terminal.Receive(t.Context())
		check(t, err)
		if shown += string(output); message != nil && message.Outcome != nil {
			contains(t, shown, "got one 30 100")
			equal(t, "the end", *message.Outcome, exited(4))
			return
		}
	}
}

func TestShellRunsFullScreenProgramsInTmux(t *testing.T) {
	testenv.NeedPrograms(t, "tmux", "vim", "top", "python3")
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	b, socket := s.rent(t, api.CreateSandboxRequest{}), filepath.Join(s.mode.folder(t), "tmux")
	tmux := func(args ...string) string {
		command := exec.Command("tmux", append([]string{"-u", "-S", socket, "-f", "/dev/null"}, args...)...)
		command.Env = s.cli().Env
		return finish(t, command).stdout
	}
	var screen string
	press := func(pattern string, keys ...string) {
		t.Helper()
		tmux(append([]string{"send-keys"}, keys...)...)
		eventually(t, "the screen has "+pattern, func() bool {
			screen = tmux("capture-pane", "-pJ")
			return regexp.MustCompile("(?m)" + pattern).MatchString(screen)
		})
	}
	tmux("new-session", "-d", "-x", "100", "-y", "40", "sh")
	t.Cleanup(func() {
		if tmux("kill-server"); t.Failed() {
			t.Log(screen)
		}
	})
	shell := fmt.Sprint(binary, " sandbox shell ", b.SandboxID)
	press(`bash-.*\$`, shell, "Enter")
	press(`"note" \[New`, "vim note", "Enter")
	press(`^héllo`, "ihéllo")
	press(`bash-.*\$`, "Escape", ":wq", "Enter")
	press(`PID +USER`, "clear; top", "Enter")
	press(`bash-.*\$`, "q")
	press(`^asleep`, "clear; sh -c 'echo asleep; exec sleep 600'", "Enter")
	press(byKernel(`\^C\s+bash`, `^asleep\s+bash`), "C-c") // gVisor does not echo it
	press(`^>>>`, "python3", "Enter")
	press(`^42`, "x = 6 * 7; x", "Enter")

	s.crash(t)
	press(`--attach prc_\w+`, "C-]")
	press(`^42`, "clear; "+shell+" "+regexp.MustCompile(`--attach prc_\w+`).FindString(screen)+"; echo status $?", "Enter")
	tmux("resize-window", "-x", "120", "-y", "30")
	eventually(t, "the size has arrived", func() bool { return b.sh(t, "stty size -F /dev/pts/0") == "30 120\n" })
	press(`^43`, "x + 1", "Enter")
	press(`^héllo`, "C-d", "cat note", "Enter")
	press(`^status 5`, "exit 5", "Enter")
}
