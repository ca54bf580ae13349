package e2e

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// A box is a rented sandbox, with shorthands for the calls on it.
type box struct {
	*server
	api.InSandbox
	sandbox api.Sandbox
}

// rent creates a sandbox that ends with the test.
func (s *server) rent(t *testing.T, r api.CreateSandboxRequest) box {
	t.Helper()
	sandbox := must(s.CreateSandbox(t.Context(), r))(t)
	b := box{s, api.InSandbox{SandboxID: sandbox.SandboxID}, sandbox}
	t.Cleanup(func() { _, _ = s.TerminateSandbox(context.Background(), b.InSandbox) }) // its server may be down
	if underGVisor() && r.Isolation == "" && sandbox.Isolation != api.IsolationGVisor {
		t.Fatalf("the sandbox has isolation %q", sandbox.Isolation)
	}
	return b
}

// eachBox runs a test, in parallel, in a new sandbox on each mode's shared server.
func eachBox(t *testing.T, test func(*testing.T, box)) {
	eachServer(t, func(t *testing.T, s *server) { test(t, s.rent(t, api.CreateSandboxRequest{})) })
}

// users returns the accounts that commands can run as.
func (b box) users() []string {
	if b.sandbox.Features.RootUser {
		return []string{"user", "root"}
	}
	return []string{"user"}
}

func (b box) try(t *testing.T, r api.ExecRequest) (api.ExecResult, error) {
	r.InSandbox = b.InSandbox
	return b.Exec(t.Context(), r)
}

func script(cmd string) api.ExecRequest { return api.ExecRequest{Command: api.Command{Cmd: cmd}} }

func (b box) exec(t *testing.T, cmd string) api.ExecResult {
	t.Helper()
	return must(b.try(t, script(cmd)))(t)
}

// sh runs a command that must succeed, and returns its stdout.
func (b box) sh(t *testing.T, cmd string) string {
	t.Helper()
	return b.shAs(t, "", cmd)
}

func (b box) shAs(t *testing.T, user, cmd string) string {
	t.Helper()
	result := must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: cmd, User: user}, TimeoutS: 240}))(t)
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatalf("%.200s: %+v", cmd, result)
	}
	return result.Stdout
}

func (b box) at(path string) api.AtPath { return api.AtPath{InSandbox: b.InSandbox, Path: path} }

func (b box) write(t *testing.T, path, content string) (api.FileInfo, error) {
	return b.WriteFile(t.Context(), api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: b.at(path)}, Content: content})
}

func (b box) read(t *testing.T, path string) (api.FileContent, error) {
	return b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at(path)})
}

// A proc is a process in a box.
type proc struct {
	*server
	api.InProcess
}

func (b box) process(id string) proc {
	return proc{b.server, api.InProcess{InSandbox: b.InSandbox, ProcessID: id}}
}

func (b box) start(t *testing.T, cmd string) proc {
	t.Helper()
	return b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: cmd}})
}

func (b box) startWithStdin(t *testing.T, cmd string) proc {
	t.Helper()
	return b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: cmd}, Stdin: true})
}

func (b box) startWith(t *testing.T, r api.StartProcessRequest) proc {
	t.Helper()
	r.InSandbox = b.InSandbox
	return b.process(must(b.StartProcess(t.Context(), r))(t).ProcessID)
}

func (p proc) path() string { return "/v1/sandboxes/" + p.SandboxID + "/processes/" + p.ProcessID }

func (p proc) output(t *testing.T, query api.OutputQuery) api.Output {
	t.Helper()
	return must(p.ProcessOutput(t.Context(), api.ProcessOutputRequest{InProcess: p.InProcess, OutputQuery: query}))(t)
}

func awaiting(pattern string) api.Await { return api.Await{WaitMS: 60_000, WaitFor: pattern} }

// await returns the output once it matches a pattern.
func (p proc) await(t *testing.T, pattern string) api.Output {
	t.Helper()
	out := p.output(t, api.OutputQuery{Await: awaiting(pattern)})
	if !*out.Matched {
		t.Fatalf("%q did not appear: %+v", pattern, out)
	}
	return out
}

// wait returns the output once the process has ended.
func (p proc) wait(t *testing.T) api.Output {
	t.Helper()
	out := p.output(t, api.OutputQuery{Await: awaiting("this never appears")})
	if out.Running {
		t.Fatalf("the process did not end: %+v", out)
	}
	return out
}

func (p proc) send(t *testing.T, in api.Input) (api.Written, error) {
	return p.WriteStdin(t.Context(), api.WriteStdinRequest{InProcess: p.InProcess, Input: in})
}

func (p proc) kill(t *testing.T, signal string) (api.Process, error) {
	return p.KillProcess(t.Context(), api.KillProcessRequest{InProcess: p.InProcess, Kill: api.Kill{Signal: signal}})
}

func textOf(out api.Output) string {
	var text strings.Builder
	for _, chunk := range out.Chunks {
		text.WriteString(chunk.Data)
	}
	return text.String()
}

// submit starts a job in the project, and waits only as long as the request says.
func (s *server) submit(t *testing.T, r api.RunJobRequest) api.Job {
	t.Helper()
	r.InProject = s.project
	return must(s.RunJob(t.Context(), r))(t)
}

// job runs a job to its end.
func (s *server) job(t *testing.T, r api.RunJobRequest) api.Job {
	t.Helper()
	r.Wait, r.Ephemeral = cmp.Or(r.Wait, 120), r.Workspace == ""
	return s.submit(t, r)
}

func (s *server) inJob(job api.Job) api.InJob {
	return api.InJob{InProject: s.project, JobID: job.JobID}
}

// poll returns a job after waiting up to the given seconds for its end.
func (s *server) poll(t *testing.T, job api.Job, wait int) api.Job {
	t.Helper()
	return must(s.GetJob(t.Context(), api.GetJobRequest{InJob: s.inJob(job), JobView: api.JobView{Wait: wait}}))(t)
}

func (s *server) awaitJobOutput(t *testing.T, job api.Job, pattern string) {
	t.Helper()
	out := must(s.JobOutput(t.Context(), api.JobOutputRequest{InJob: s.inJob(job), OutputQuery: api.OutputQuery{Await: awaiting(pattern)}}))(t)
	if !*out.Matched {
		t.Fatalf("%q did not appear: %+v", pattern, out)
	}
}
