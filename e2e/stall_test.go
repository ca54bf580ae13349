package e2e

import (
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestStoppedChildDoesNotHangTheGuest(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "perl")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	// Each child is the user's from just before its exec. Those that are stopped after it are not waited for.
	b.start(t, `perl -e '$| = 1; print "up\n"; kill "STOP", -1 until -e "done"'`).await(t, "up")
	b.shAs(t, "root", `for i in $(seq 30); do sudo -u user true >/dev/null 2>&1 & sleep .02; done; sudo touch /work/done`)
}

func TestServerEndsAJobThatItsGuestDoesNot(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	s := startServer(t, asRoot, "--spares", "0")
	stalled := func() api.Job {
		job := s.submit(t, api.RunJobRequest{Command: "echo up; sleep 600", Timeout: 3})
		s.awaitJobOutput(t, job, "up")
		return job
	}
	adopted := stalled()
	s.crash(t)
	own := stalled()
	for _, guest := range s.guests() {
		_ = syscall.Kill(guest, syscall.SIGSTOP) // on a slow machine, one has ended
	}
	for _, job := range []api.Job{adopted, own} {
		equal(t, "the reason", s.poll(t, job, 60).Reason, api.ReasonTimeout)
	}
	s.settled(t, 0)
}

func TestSandboxesWhoseGuestsAreSlowAtARestartAreKept(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s, site := startServer(t, asRoot, "--spares", "0"), newSite(t, "http", saying("reached"))
	slow := s.online(t, nil)
	p := slow.startWithStdin(t, "cat")
	job := s.submit(t, inWorkspace("w", "echo up; until [ -e go ]; do sleep 0.02; done; echo done", nil))
	s.awaitJobOutput(t, job, "up")
	stopped := s.guests()
	prompt := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	s.stop(t, syscall.SIGKILL)
	for _, guest := range stopped {
		suspend(t, guest)
	}

	// It serves the others while those two stay silent.
	s.start(t)
	prompt.sh(t, "touch go")
	equal(t, "the states", []any{must(s.GetSandbox(t.Context(), slow.InSandbox))(t).State, s.poll(t, job, 0).Status}, []any{api.StateRunning, api.StatusRunning})
	for _, guest := range stopped {
		check(t, syscall.Kill(guest, syscall.SIGCONT))
	}
	must(p.send(t, api.Input{Data: "alive", Close: true}))(t)
	out := p.wait(t)
	equal(t, "the process", []any{textOf(out), out.Outcome}, []any{"alive", exited(0)})
	equal(t, "the network", slow.sh(t, "curl -sS --retry 3 "+site.url), "reached")
	equal(t, "the job", s.poll(t, job, 60).Output, "up\ndone\n")
}
