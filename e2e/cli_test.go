package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sublet-sh/sublet/api"
)

// TestScripts runs the terminal sessions in testdata/cli, each with a state folder of its own.
func TestScripts(t *testing.T) {
	ownMode().need(t)
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/cli",
		Setup: func(env *testscript.Env) error {
			state := filepath.Join(env.WorkDir, ".state")
			env.Setenv("SUBLET_STATE", state)
			env.Setenv("SUBLET_LISTEN", "127.0.0.1:0")
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Defer(func() {
				_ = ownMode().command(binary, "stop", "--all", "--state", state).Run()
				removeAll(state)
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "keep NAME" puts the last command's output in a variable.
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

func TestCommandsShareTheOneServerThatTheyStart(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := newServer(t, m)
		var racing sync.WaitGroup
		for range 4 {
			racing.Go(func() {
				if output, err := s.cli("run", "--", "echo", "ok").CombinedOutput(); err != nil || string(output) != "ok\n" {
					t.Errorf("got %q, %v", output, err)
				}
			})
		}
		racing.Wait()
		equal(t, "servers that started", strings.Count(s.log(), "serving"), 1)

		id := strings.TrimSpace(finish(t, s.cli("sandbox", "create")).stdout)
		equal(t, "stop", finish(t, s.cli("stop")).status, 0)
		equal(t, "what is left", s.folders(), 1)
		equal(t, "afterwards", finish(t, s.cli("sandbox", "exec", id, "--", "whoami")), outcome{stdout: "user\n"})
		finish(t, s.cli("stop"))
		contains(t, finish(t, s.cli("stop", "--all")).stdout, "1 sandbox ")
		equal(t, "folders and processes at the end", s.folders()+len(s.processes()), 0)
	})
}

// startAndRead starts a command and waits for the first line of its output.
func startAndRead(t *testing.T, command *exec.Cmd) io.ReadCloser {
	t.Helper()
	stdout := must(command.StdoutPipe())(t)
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Process.Kill() })
	rest := bufio.NewReader(stdout)
	must(rest.ReadString('\n'))(t)
	return struct {
		io.Reader
		io.Closer
	}{rest, stdout}
}

func statusOf(command *exec.Cmd) int {
	_ = command.Wait()
	return command.ProcessState.ExitCode()
}

func TestRunBehavesLikeTheCommand(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--log-cap", "1MiB")
	bash := func(script string) *exec.Cmd { return s.cli("run", "--", "bash", "-c", script) }
	equal(t, "streams and status", finish(t, bash(`printf 'a\0\377'; echo err >&2; exit 3`)), outcome{"a\x00\xff", "err\n", 3})
	equal(t, "a signal", finish(t, bash("kill -SEGV $$")).status, 139)
	equal(t, "a timeout", finish(t, s.cli("run", "--timeout", "1", "sleep", "600")).status, 124)

	data := make([]byte, 20<<20) // far past the log's cap
	must(rand.NewChaCha8([32]byte{}).Read(data))(t)
	cat := bash("cat >/tmp/all; sleep 0.2; cat /tmp/all")
	cat.Stdin = bytes.NewReader(data)
	echoed := finish(t, cat)
	equal(t, "the hash through cat", sha256.Sum256([]byte(echoed.stdout)), sha256.Sum256(data))

	trapping := bash("trap 'echo caught; exit 5' INT; echo up; while :; do sleep 0.1; done")
	rest := startAndRead(t, trapping)
	check(t, trapping.Process.Signal(os.Interrupt))
	equal(t, "after Ctrl-C", string(must(io.ReadAll(rest))(t)), "caught\n")
	equal(t, "its status", statusOf(trapping), 5)

	yes := s.cli("run", "--", "yes")
	check(t, startAndRead(t, yes).Close())
	equal(t, "a closed pipe", statusOf(yes), 128+int(syscall.SIGPIPE))
	equal(t, "jobs left", must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: defaultProject, Status: api.StatusRunning}))(t).Data, []api.JobSummary{})
}

func TestRunFollowsItsJobAcrossARestart(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode())
	run := s.cli("run", "--", "bash", "-c", "echo up; until [ -e go ]; do sleep 0.05; done; wc -c; exit 6")
	run.Stdin = bytes.NewReader(make([]byte, 3<<20)) // so that a write is under way
	run.Env = append(run.Env, "SUBLET_URL="+s.url, "SUBLET_TOKEN="+s.Token)
	rest := startAndRead(t, run)
	s.crash(t)
	s.submit(t, command("touch go"))
	equal(t, "the rest", string(must(io.ReadAll(rest))(t)), "3145728\n")
	equal(t, "status", statusOf(run), 6)
}

func TestStopAllRunsNoQueuedJob(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--max-jobs", "1")
	s.submit(t, command("sleep 600"))
	queued := s.submit(t, command("echo ran"))
	s.stop(t, syscall.SIGKILL)
	contains(t, finish(t, s.cli("stop", "--all")).stdout, "2 jobs")
	s.start(t)
	equal(t, "its start", s.poll(t, queued, 0).StartedAt, nil)
}

func TestStdioOutlastsABadLineAndAnswersBeforeItEnds(t *testing.T) {
	t.Parallel()
	session := sharedServer(t, ownMode()).cli("mcp")
	session.Stdin = strings.NewReader("\uFEFF" + strings.Join([]string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "", "{bad",
		toolCall("executor_run", `{"project_id":"default","command":"sleep 0.2; echo late","wait":60}`),
	}, "\r\n"))
	result := finish(t, session)
	equal(t, "status", result.status, 0)
	contains(t, result.stdout, `"code":-32700`, `"output":"late\n"`)
}

func TestLinksFromASandboxLeadNoCopyOutOfItsFolder(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		local := b.mode.folder(t)
		copyOut := func() outcome { return finish(t, b.cli("sandbox", "cp", b.SandboxID+":", local+"/out")) }
		b.sh(t, "ln -s .. trap")
		equal(t, "the link", copyOut().status, 0)
		b.sh(t, "rm trap; mkdir trap; touch trap/escaped")
		equal(t, "a folder of the same name", copyOut().status, 1)
		equal(t, "next to the copy", len(must(os.ReadDir(local))(t)), 1)
	})
}
