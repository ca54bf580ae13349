package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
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

// changeRecords runs a statement on the database of a server that is not running.
func (s *server) changeRecords(t *testing.T, statement string, args ...any) {
	t.Helper()
	database := must(sql.Open("sqlite", "file:"+s.state.Path("sublet.db")))(t)
	defer database.Close()
	must(database.ExecContext(t.Context(), statement, args...))(t)
}

func TestTerminationIsCompletedAfterAKillBetweenItsRecordAndItsProcesses(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	p := s.rent(t, api.CreateSandboxRequest{}).start(t, "echo up; sleep 600")
	p.await(t, "up")
	s.stop(t, syscall.SIGKILL)
	s.changeRecords(t, "UPDATE sandboxes SET state = 'terminated', end_reason = 'terminated', ended_at = created_at")
	s.start(t)
	equal(t, "the process", string(p.wait(t).Reason)+" "+textOf(p.wait(t)), "sandbox_ended up\n")
	s.settled(t, 0)
}

func TestQueuedJobRunsAfterAKillBetweenItsRecordAndItsStart(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "1")
	s.limit(t, api.Limits{MaxJobs: new(0)})
	job := s.submit(t, command("echo ran >>runs; cat runs"))
	s.settled(t, 1)
	spare := must(os.ReadDir(s.state.Path("sandboxes")))(t)[0].Name()
	s.stop(t, syscall.SIGKILL)
	s.changeRecords(t, "UPDATE jobs SET status = 'running', started_at = created_at, jail = $1", spare)
	s.start(t)
	s.limit(t, api.Limits{})
	equal(t, "its output", s.poll(t, job, 60).Output, "ran\n")
}

func TestQueuedJobThatHasStartedIsNotRunAgain(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	s.limit(t, api.Limits{MaxJobs: new(0)})
	job := s.submit(t, command("echo ran >>runs; cat runs; sleep 600"))
	s.limit(t, api.Limits{})
	s.awaitJobOutput(t, job, "ran")
	s.crash(t)
	equal(t, "after a crash", s.poll(t, job, 0).Status, api.StatusRunning)
	s.stop(t, syscall.SIGKILL)
	s.killSandboxes(t)
	// A power cut can take what was written to the log.
	check(t, os.Truncate(filepath.Join(s.state.Path("logs"), job.JobID), 0))
	s.start(t)
	equal(t, "after a reboot", s.poll(t, job, 0).Reason, api.ReasonLost)
}
