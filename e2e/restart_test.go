package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestSandboxOutlivesAKilledServer(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "1")
		b := s.rent(t, api.CreateSandboxRequest{TimeoutS: 5, Env: map[string]string{"A": "kept"}})
		extended := must(b.extend(t, 60))(t)
		p := b.startWithStdin(t, "echo up; cat; exit 7")
		brief := b.start(t, "sleep 1; echo meanwhile; exit 3")

		s.stop(t, syscall.SIGKILL)
		eventually(t, "the spare and the brief command have exited", func() bool {
			return byKernel(len(s.processes()) == 4, len(s.guests()) == 1) // the host sees none of gVisor's commands
		})
		time.Sleep(time.Until(b.sandbox.TimeoutAt))
		s.start(t)

		equal(t, "the sandbox", b.get(t), extended)
		equal(t, "still running", p.await(t, "up").Running, true)
		equal(t, "what ended meanwhile", brief.wait(t).Outcome, exited(3))
		equal(t, "its output", textOf(brief.wait(t)), "meanwhile\n")
		must(p.send(t, api.Input{Data: "again\n", Close: true}))(t)
		equal(t, "output", textOf(p.wait(t)), "up\nagain\n")
		equal(t, "outcome", p.wait(t).Outcome, exited(7))
		equal(t, "a new command", b.sh(t, "echo $A; whoami; awk 'BEGIN{print 1}'"), "kept\nuser\n1\n")

		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		s.settled(t, 1)
	})
}

func TestGuestKeepsDeadlinesWithoutAServer(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m)
		b := s.rent(t, api.CreateSandboxRequest{})
		p := b.start(t, "echo up; sleep 600")
		job := s.submit(t, api.RunJobRequest{Command: "sleep 600", Timeout: 3})
		must(b.extend(t, 3))(t)

		s.stop(t, syscall.SIGKILL)
		eventually(t, "every sandbox has ended by itself", func() bool { return s.processes() == nil })
		s.start(t)
		equal(t, "the sandbox", b.get(t).EndReason, api.EndTimeout)
		equal(t, "its process", p.wait(t).Reason, api.ReasonSandboxEnded)
		equal(t, "the job", s.poll(t, job, 0).Reason, api.ReasonTimeout)
	})
}

func TestJobsRunOnceAcrossARestart(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--max-jobs", "1")
		running := s.submit(t, api.RunJobRequest{Command: "echo first >>log; cat", Stdin: true})
		request := api.RunJobRequest{Command: "echo $WHO >>log; cat log", Env: map[string]string{"WHO": "second"}, Repeatable: key(t, "queued")}
		queued := s.submit(t, request)

		s.crash(t)
		s.stop(t, syscall.SIGTERM)
		s.start(t)
		equal(t, "a repeat", s.submit(t, request).JobSummary, queued.JobSummary)
		must(s.WriteJobStdin(t.Context(), api.JobStdinRequest{InJob: s.inJob(running), Input: api.Input{Data: "fed", Close: true}}))(t)
		equal(t, "the running job", s.poll(t, running, 60).Output, "fed")
		equal(t, "the queued job", s.poll(t, queued, 60).Output, "first\nsecond\n")
	})
}

// killSandboxes does to the server's sandboxes what a reboot would.
func (s *server) killSandboxes(t *testing.T) {
	t.Helper()
	for _, pid := range s.guests() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a spare may be gone already
	}
	eventually(t, "the sandboxes are gone", func() bool { return s.processes() == nil })
}

func TestWhatDiedReadsAsLost(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	for name, serverDown := range map[string]bool{"under the server": false, "in a reboot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, asRoot, "--spares", "0")
			env, before := s.secret(t, "kept/secret", "eleven-long"), s.settled(t, 0)
			b := s.rent(t, api.CreateSandboxRequest{})
			p, job := b.start(t, "echo up; sleep 600"), s.submit(t, command("echo kept >file; echo up; sleep 600"))
			p.await(t, "up")
			s.awaitJobOutput(t, job, "up")
			if serverDown {
				s.stop(t, syscall.SIGKILL)
			}
			if s.killSandboxes(t); serverDown {
				s.start(t)
			}
			job = s.poll(t, job, 60)
			equal(t, "the job", string(job.Reason)+" "+job.Output, "lost up\n")
			equal(t, "the process", string(p.wait(t).Reason)+" "+textOf(p.wait(t)), "lost up\n")
			equal(t, "the footprint", s.settled(t, 0), before)
			equal(t, "the sandbox", string(b.get(t).State)+" "+string(b.get(t).EndReason), "failed lost")
			equal(t, "the workspace and the secret", s.job(t, api.RunJobRequest{Workspace: "default", Command: "cat file; echo ${#S}", Env: env}).Output, "kept\n11\n")
		})
	}
}

func TestSecondServerOnAStateFolderIsRefused(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		second := finish(t, s.cli("serve"))
		equal(t, "status", second.status, 1)
		contains(t, second.stderr, "another server", "sublet stop")
		equal(t, "the first", s.job(t, command("echo ok")).Output, "ok\n")
	})
}
