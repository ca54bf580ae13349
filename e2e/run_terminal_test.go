package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// runOnTerminal starts "sublet run" with a script for bash.
func (s *server) runOnTerminal(t *testing.T, script string, flags ...string) *shellWindow {
	t.Helper()
	args := append(append([]string{"run"}, flags...), "--", "bash", "-c", script)
	return watchTerminal(t, s.cli(args...))
}

func (w *shellWindow) isRaw(t *testing.T) bool {
	t.Helper()
	var modes *unix.Termios
	var err error
	check(t, must(w.SyscallConn())(t).Control(func(fd uintptr) { modes, err = unix.IoctlGetTermios(int(fd), unix.TCGETS) }))
	check(t, err)
	return modes.Lflag&unix.ICANON == 0
}

// ends checks the exit status, and that the terminal is as it was.
func (w *shellWindow) ends(t *testing.T, status int) {
	t.Helper()
	equal(t, "status", statusOf(w.command), status)
	equal(t, "the terminal is left raw", w.isRaw(t), false)
}

func TestRunGetsATerminalWhenItHasOne(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--log-cap", "1MiB")

	t.Run("keys and sizes", func(t *testing.T) {
		w := s.runOnTerminal(t, `trap 'size=$(stty size)' WINCH; tty; until [[ $size = 41* ]]; do sleep .05; done
			echo $size; read -r line; printf '%q.' "$line"; exit 7`)
		w.await(t, "/dev/pts/")
		equal(t, "raw", w.isRaw(t), true)
		check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 41, Cols: 123}))
		w.await(t, "41 123")
		must(w.WriteString("a\x1db\r"))(t)
		w.await(t, `$'a\035b'.`)
		w.ends(t, 7)
	})
	t.Run("Ctrl-C", func(t *testing.T) {
		w := s.runOnTerminal(t, `trap 'echo caught; trap - INT; exec cat' INT; echo up; read`)
		w.await(t, "up")
		must(w.WriteString("\x03"))(t)
		w.await(t, "caught")
		must(w.WriteString("twice\r"))(t)
		w.await(t, "twice\r\ntwice")
		must(w.WriteString("\x03"))(t)
		w.ends(t, 130)
	})
	t.Run("signals", func(t *testing.T) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
			w := s.runOnTerminal(t, `printf '\e[?25lup'; exec sleep 600`)
			w.await(t, "up")
			check(t, w.command.Process.Signal(signal))
			w.ends(t, 128+int(signal))
			w.await(t, "\x1b[?25h")
		}
	})
	t.Run("more output than the log holds", func(t *testing.T) {
		const lines = 400_000
		w := s.runOnTerminal(t, fmt.Sprintf("read; seq %d; printf end", lines))
		eventually(t, "the terminal is raw", func() bool { return w.isRaw(t) })
		must(w.WriteString("\r"))(t)
		w.ends(t, 0)
		var want strings.Builder
		for i := range lines {
			fmt.Fprintf(&want, "\r\n%d", i+1)
		}
		equal(t, "all is shown", w.await(t, "end") == want.String()+"\r\nend", true)
	})
	t.Run("an end at once", func(t *testing.T) {
		w := s.runOnTerminal(t, "printf done")
		w.ends(t, 0)
		equal(t, "shown", w.await(t, "done"), "done")
	})
	t.Run("a timeout", func(t *testing.T) {
		w := s.runOnTerminal(t, "sleep 600", "--timeout", "1")
		w.ends(t, 124)
		w.await(t, "raise --timeout\r\n")
	})
	t.Run("no terminal", func(t *testing.T) {
		const script = "test -t 1 || echo plain; echo apart >&2"
		w := s.runOnTerminal(t, script, "--no-stdin")
		w.await(t, "plain")
		w.ends(t, 0)

		command := s.cli("run", "--", "bash", "-c", script)
		errors := must(os.Create(filepath.Join(t.TempDir(), "errors")))(t)
		defer errors.Close()
		command.Stderr = errors
		w = watchTerminal(t, command)
		w.ends(t, 0)
		lacks(t, w.await(t, "plain"), "apart")
		equal(t, "stderr", string(must(os.ReadFile(errors.Name()))(t)), "apart\n")

		// With -m, a shell gives a command in the background a process group of its own.
		command = s.cli("run", "--", "bash", "-c", script)
		command.Args = append([]string{"bash", "-mc", `trap '' TTIN; "$@" & wait`, "-"}, command.Args...)
		command.Path = must(exec.LookPath("bash"))(t)
		w = watchTerminal(t, command)
		statusOf(command)
		jobs := must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project}))(t).Data
		equal(t, "the job of a run in the background", []any{len(jobs) > 2, jobs[0].PTY}, []any{true, false})
		equal(t, "raw", w.isRaw(t), false)
	})
	t.Run("a queued job", func(t *testing.T) {
		s.limit(t, api.Limits{MaxJobs: new(0)})
		w := s.runOnTerminal(t, "echo ran")
		w.await(t, "queued")
		must(w.WriteString("\x03"))(t)
		w.ends(t, 143)
		lacks(t, w.await(t, "killed"), "ran")

		w = s.runOnTerminal(t, `read line; echo "got $line"; stty size`)
		w.await(t, "queued")
		check(t, pty.Setsize(w.File, &pty.Winsize{Rows: 33, Cols: 99}))
		must(w.WriteString("early\r"))(t)
		s.limit(t, api.Limits{})
		w.await(t, "got early\r\n33 99")
		w.ends(t, 0)
	})
}

func TestRunOnATerminalOutlastsACrash(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	command := s.cli("run", "--", "bash", "-c", `echo up; read; echo after; exit 3`)
	command.Env = append(command.Env, "SUBLET_URL="+s.url, "SUBLET_TOKEN="+s.Token)
	w := watchTerminal(t, command)
	w.await(t, "up")
	s.crash(t)
	eventually(t, "a key arrives", func() bool {
		_, _ = w.WriteString("\r") // the command may have ended by now
		return strings.Contains(w.await(t, ""), "after")
	})
	w.ends(t, 3)
	equal(t, "the first line is shown once", strings.Count(w.await(t, ""), "up"), 1)
}

func TestOnlyAJobWithATerminalHasItsRoutes(t *testing.T) {
	s := oneProject(t, api.GrantRun)
	plain := s.inJob(s.job(t, command("true")))
	refused(t, errorOf(s.DialJobTerminal(t.Context(), api.JobTerminalRequest{InJob: plain})), api.Conflict, "pty")
	refused(t, errorOf(s.ResizeJobTerminal(t.Context(), api.ResizeJobRequest{InJob: plain})), api.Conflict, "pty")

	job := s.job(t, api.RunJobRequest{Command: "stty size", PTY: true, TerminalSize: api.TerminalSize{Cols: 100}})
	equal(t, "the job", []any{job.PTY, job.Output}, []any{true, "24 100\r\n"})
	resized := must(s.ResizeJobTerminal(t.Context(), api.ResizeJobRequest{InJob: s.inJob(job)}))(t)
	equal(t, "an ended job", resized.Status, api.StatusDone)
}
