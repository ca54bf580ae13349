package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// These tests make by hand what a server leaves if it is killed between two steps.

func TestQueuedJobRunsAfterAKillBetweenItsLogAndItsRecord(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	s.limit(t, api.Limits{MaxJobs: new(0)})
	job := s.submit(t, command("echo ran"))
	s.stop(t, syscall.SIGKILL)
	check(t, os.WriteFile(filepath.Join(s.state.Path("logs"), job.JobID), nil, 0o600))
	s.start(t)
	s.limit(t, api.Limits{})
	equal(t, "its output", s.poll(t, job, 60).Output, "ran\n")
}
