package e2e

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestRunAppliesWhenTheCommandExitsByItself(t *testing.T) {
	eachDesk(t, func(t *testing.T, d desk) {
		d.host(t, manyFiles)
		result := d.sublet(t, runArguments("mkdir out; pwd >out/where; echo new | tee -a file deps/a/1; rm deps/b/1; exit 3")...)
		equal(t, "the run", result, outcome{stdout: "new\n", status: 3})
		equal(t, "the folder", d.host(t, "cat out/where file deps/a/1; ls deps/b | wc -l; find . ! -user $UID"),
			d.folder+"\nold\nnew\n1\nnew\n149\n")
		equal(t, "drafts", d.drafts(t), nil)
	})
}

// A waitingRun is a "sublet run" that has changed a file, and waits for a line.
type waitingRun struct {
	*exec.Cmd
	stdin  io.Writer
	stderr strings.Builder
}

func (d desk) startRun(t *testing.T) *waitingRun {
	t.Helper()
	r := &waitingRun{Cmd: d.command(runArguments("trap 'exit 0' TERM; echo run >file; touch made; echo up; read")...)}
	r.Stderr, r.stdin = &r.stderr, must(r.StdinPipe())(t)
	stdout := must(r.StdoutPipe())(t)
	check(t, r.Start())
	t.Cleanup(func() { _ = r.Process.Kill() })
	equal(t, "its first line", must(bufio.NewReader(stdout).ReadString('\n'))(t), "up\n")
	return r
}

func TestRunKeepsADraftThatItCannotApply(t *testing.T) {
	d := oneDesk(t)
	keeps := func(what, message string) {
		t.Helper()
		name := namedIn(t, message)
		equal(t, "the folder after "+what, d.host(t, "ls"), "file\nlines\nsrc\n")
		contains(t, d.ok(t, "diff", name), "b/made")
	}
	r := d.startRun(t)
	d.host(t, "echo host >file")
	must(io.WriteString(r.stdin, "\n"))(t)
	equal(t, "the status of a conflict", statusOf(r.Cmd), 125)
	contains(t, r.stderr.String(), "  file\n")
	keeps("a conflict", r.stderr.String())

	r = d.startRun(t)
	check(t, r.Process.Signal(syscall.SIGTERM))
	statusOf(r.Cmd)
	keeps("a signal that the command handles", r.stderr.String())

	result := d.sublet(t, runArguments("touch made; kill -KILL $$")...)
	equal(t, "the status of a signal", result.status, 137)
	keeps("a signal inside", result.stderr)

	result = d.sublet(t, runArguments("touch made; sleep 600", "--timeout", "2")...)
	equal(t, "the status of a timeout", result.status, 124)
	keeps("a timeout", result.stderr)

	result = d.sublet(t, runArguments("touch made", "--detach")...)
	job := api.Job{JobSummary: api.JobSummary{JobID: strings.TrimSpace(result.stdout)}}
	equal(t, "a detached job", d.poll(t, job, 60).Outcome, exited(0))
	keeps("--detach", result.stderr)

	result = d.sublet(t, runArguments("touch .mcp.json other")...)
	contains(t, result.stderr, "held back: .mcp.json")
	contains(t, d.ok(t, "diff", namedIn(t, result.stderr)), ".mcp.json")
	equal(t, "beside what is held back", d.host(t, "git status --short"), " M file\n?? other\n")
}

func TestRunOnADraftHasATerminalAndOneFolder(t *testing.T) {
	d := oneDesk(t)
	d.fails(t, 1, "run --dir . --dir src -- true", "--mount")
	w := watchTerminal(t, d.command(runArguments("tty >made; echo up; read")...))
	w.await(t, "up")
	must(w.WriteString("\r"))(t)
	w.ends(t, 0)
	contains(t, d.host(t, "cat made"), "/dev/pts/")

	w = watchTerminal(t, d.command(runArguments("rm made; echo up; read")...))
	w.await(t, "up")
	must(w.WriteString("\x03"))(t)
	w.ends(t, 130)
	w.await(t, "dir-")
	d.host(t, "test -e made")
}

func TestCtrlCOnATerminalKeepsTheDraftUnlessTheUserGoesOn(t *testing.T) {
	d := oneDesk(t)
	interrupt := func(script string) *shellWindow {
		w := watchTerminal(t, d.command(runArguments(script)...))
		w.await(t, "up")
		must(w.WriteString("\x03"))(t)
		return w
	}
	w := interrupt("trap 'exit 1' INT; touch half; echo up; read")
	w.ends(t, 1)
	w.await(t, "stay in the draft")
	w = interrupt("trap 'echo caught; read; exit 130' INT; touch whole; echo up; while :; do sleep 0.05 || :; done")
	w.await(t, "caught")
	must(w.WriteString("exit\r"))(t)
	w.ends(t, 130)
	equal(t, "the folder", d.host(t, "git status --short"), "?? whole\n")
}

func TestRunOnADraftInAnImage(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		d := newDesk(t, s)
		d.host(t, manyFiles)
		image := newDepot(t).push(t, "box:1", imageOf(t, []string{"PATH=/bin"}, busybox(t)))
		equal(t, "the run", d.ok(t, "run", "--dir", ".", "--image", image, "--", "sh", "-c", "pwd; cp deps/top /work/made"),
			d.folder+"\n")
		equal(t, "the folder", d.host(t, "cat made"), "top\n")
	})
}
