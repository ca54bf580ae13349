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
