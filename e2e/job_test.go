package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func command(script string) api.RunJobRequest { return api.RunJobRequest{Command: script} }

func (s *server) cancel(t *testing.T, job api.Job) (api.Job, error) {
	return s.KillJob(t.Context(), api.KillJobRequest{InJob: s.inJob(job)})
}

func workspace(name string) api.InWorkspace {
	return api.InWorkspace{InProject: defaultProject, Name: name}
}

func TestOnlyWorkPersistsBetweenJobs(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		in := func(name, script string) string {
			return s.job(t, api.RunJobRequest{Workspace: name, Command: script}).Output
		}
		in("persists", "echo kept >file; touch ~/gone /tmp/gone; (sleep 0.3; touch late) >/dev/null 2>&1 &")
		equal(t, "the next job", in("persists", "sleep 0.6; cat file; ls /work /tmp/gone ~/gone 2>/dev/null"), "kept\n/work:\nfile\n")
		in("persists", "chmod 0 .")
		equal(t, "after locking /work", in("persists", "ls"), "file\n")
		equal(t, "another workspace", in("persists.2", "ls"), "")
		equal(t, "an ephemeral job", in("", "ls"), "")

		b := s.rent(t, api.CreateSandboxRequest{Workspace: "persists"})
		equal(t, "a sandbox", b.sh(t, "cat file"), "kept\n")
		refused(t, errorOf(s.DeleteWorkspace(t.Context(), workspace("persists"))), api.Conflict, "using")
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		must(s.DeleteWorkspace(t.Context(), workspace("persists")))(t)
		equal(t, "after deleting it", in("persists", "ls"), "")

		refused(t, errorOf(s.RunJob(t.Context(), api.RunJobRequest{InProject: defaultProject, Command: "true", Workspace: "../up"})), api.InvalidArgument, "workspace")
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Workspace: "../up"})), api.InvalidArgument, "workspace")
	})
}

func TestHowJobsEnd(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		for _, c := range []struct {
			request api.RunJobRequest
			status  api.Status
			outcome api.Outcome
			output  string
		}{
			{command("echo out; echo err >&2; exit 137"), "done", exited(137), "out\nerr\n"},
			{command("kill -KILL $$"), "failed", api.Outcome{Reason: api.ReasonSignaled, Signal: "KILL"}, ""},
			{api.RunJobRequest{Command: "echo up; sleep 600", Timeout: 2}, "failed", api.Outcome{Reason: api.ReasonTimeout}, "up\n"},
			{api.RunJobRequest{Argv: []string{"printf", "%s|", "a b", "", "$HOME"}}, "done", exited(0), "a b||$HOME|"},
			{api.RunJobRequest{Argv: []string{"no-such-prog"}}, "done", exited(127), "sublet: no-such-prog: command not found\n"},
			{api.RunJobRequest{Argv: []string{"/etc/passwd"}}, "done", exited(126), "sublet: /etc/passwd: permission denied\n"},
			{command("awk 'BEGIN{print 1}' && getent hosts localhost >/dev/null && whoami && touch ~/x"), "done", exited(0), "1\nuser\n"},
		} {
			job := s.job(t, c.request)
			equal(t, job.Command+": status", job.Status, c.status)
			equal(t, job.Command+": outcome", job.Outcome, c.outcome)
			equal(t, job.Command+": output", job.Output, c.output)
			equal(t, job.Command+": from the record", s.poll(t, job, 0), job)
		}
		for _, r := range []api.RunJobRequest{{InProject: defaultProject}, {InProject: defaultProject, Command: "true", Argv: []string{"true"}}} {
			refused(t, errorOf(s.RunJob(t.Context(), r)), api.InvalidArgument, "exactly one")
		}
	})
}

func TestJobWhoseSandboxCannotStartHasFailedItsSetup(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	check(t, os.Rename(s.state.Path("stage"), s.state.Path("moved")))
	job := s.job(t, command("echo never"))
	equal(t, "status", job.Status, api.StatusFailed)
	equal(t, "outcome", job.Outcome, api.Outcome{Reason: api.ReasonSetupFailed})
	contains(t, job.Detail, "sublet doctor")
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{})), api.Unavailable)
	equal(t, "health", s.http(t, "GET", "/healthz", "").StatusCode, 503)

	check(t, os.Rename(s.state.Path("moved"), s.state.Path("stage")))
	equal(t, "health once mended", s.http(t, "GET", "/healthz", "", "Authorization", "").StatusCode, 200)

	must(s.CreateWorkspace(t.Context(), api.CreateWorkspaceRequest{InWorkspace: workspace("lost")}))(t)
	check(t, os.Remove(s.state.Path("workspaces/default/lost")))
	contains(t, s.job(t, api.RunJobRequest{Workspace: "lost", Command: "true"}).Detail, "folder is missing")
}

func TestJobOutputIsPagedWithATail(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		view := api.JobView{Bounded: api.Bounded{MaxBytes: 400}}
		job := s.job(t, api.RunJobRequest{Command: "seq 1000", JobView: view})
		if !job.More || !strings.HasSuffix(job.Tail, "999\n1000\n") || len(job.Output)+len(job.Tail) > 400 {
			t.Fatalf("got %+v", job)
		}
		all := job.Output
		for ; job.More; all += job.Output {
			view.ResultOffset = job.NextOffset
			job = must(s.GetJob(t.Context(), api.GetJobRequest{InJob: s.inJob(job), JobView: view}))(t)
		}
		equal(t, "all pages", all, s.http(t, "GET", "/v1/projects/default/jobs/"+job.JobID+"/raw", "").body)
		equal(t, "their length", len(all), 3893)
		equal(t, "the tail of the last", job.Tail, "")
	})
}

func TestJobsQueueInOrder(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--max-jobs", "1")
	first := s.submit(t, api.RunJobRequest{Command: "cat >log", Stdin: true})
	second, cancelled, third := s.submit(t, command("echo 2 >>log")), s.submit(t, command("echo never >>log")), s.submit(t, command("cat log"))
	equal(t, "statuses", fmt.Sprint(first.Status, " ", s.poll(t, second, 1).Status), "running queued")
	equal(t, "the queue", len(must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: defaultProject, Status: api.StatusQueued}))(t).Data), 3)

	cancelled = must(s.cancel(t, cancelled))(t)
	equal(t, "cancelled", fmt.Sprint(cancelled.Status, " ", cancelled.Reason, " ", cancelled.StartedAt), "failed killed <nil>")
	must(s.WriteJobStdin(t.Context(), api.JobStdinRequest{InJob: s.inJob(first), Input: api.Input{Data: "1\n", Close: true}}))(t)
	equal(t, "the log", s.poll(t, third, 60).Output, "1\n2\n")
	equal(t, "cancelling an ended job", must(s.cancel(t, third))(t).Outcome, exited(0))
}

func TestCancelledJobsLeaveNothingBehind(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "2")
		s.job(t, command("true"))
		idle := s.settled(t, 2)
		var cancelling sync.WaitGroup
		for i := range 100 {
			job := s.submit(t, command("sleep 600 & sleep 600"))
			cancelling.Go(func() {
				time.Sleep(time.Duration(i) * 100 * time.Microsecond)
				if job, err := s.cancel(t, job); err != nil || job.Reason != api.ReasonKilled {
					t.Errorf("got %+v, %v", job, err)
				}
			})
		}
		cancelling.Wait()
		equal(t, "what the server holds", s.settled(t, 2), idle)
	})
}
