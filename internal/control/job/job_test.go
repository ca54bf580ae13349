package job_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/controltest"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/fake"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/testenv"
)

type server struct {
	*controltest.Server
	t *testing.T
}

func newServer(t *testing.T, runtime *fake.Runtime, slots int) server {
	t.Helper()
	t.Parallel()
	return server{controltest.New(t, runtime, slots), t}
}

func (s server) project() api.InProject { return api.InProject{ProjectID: s.Caller.Project} }

func (s server) run(script string, waitS int) (api.Job, error) {
	return s.Jobs.Run(s.t.Context(), s.Caller, api.RunJobRequest{
		InProject: s.project(), Command: script, Timeout: 600, Ephemeral: true,
		JobView: api.JobView{Wait: waitS, Bounded: api.Bounded{MaxBytes: 1024}},
	})
}

func (s server) submit(script string) string {
	s.t.Helper()
	job, err := s.run(script, 0)
	testenv.Check(s.t, err)
	return job.JobID
}

func (s server) stored(id string) store.Job {
	s.t.Helper()
	record, err := s.Store.Job(s.t.Context(), s.Caller.Project, id)
	testenv.Check(s.t, err)
	return record
}

func (s server) storedEnd(id string) api.Reason {
	s.t.Helper()
	testenv.Eventually(s.t, "the job has its end on record", func() bool { return s.stored(id).Reason != "" })
	return s.stored(id).Reason
}

// guestOf waits until a job runs.
func (s server) guestOf(id string) (guest *fake.Guest) {
	s.t.Helper()
	testenv.Eventually(s.t, "the job runs", func() bool {
		guest = s.Runtime.Guest(s.stored(id).Folder)
		return guest != nil && len(guest.Ran()) > 0
	})
	return guest
}

func (s server) list(status api.Status) []api.JobSummary {
	s.t.Helper()
	listed, err := s.Jobs.List(s.t.Context(), api.ListJobsRequest{InProject: s.project(), Status: status, Page: api.Page{Limit: 100}})
	testenv.Check(s.t, err)
	return listed.Data
}

func TestJobsFromManyCallersEachRunOnce(t *testing.T) {
	var starts atomic.Int32
	s := newServer(t, &fake.Runtime{OnStart: func(runtime.Spec) error { starts.Add(1); return nil }}, 3)
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for n := range 5 {
				script := fmt.Sprint("job ", caller, n)
				job, err := s.run(script, 60)
				testenv.Equal(t, "the error", err, nil)
				testenv.Equal(t, "the output", job.Output, script)
				listed := slices.ContainsFunc(s.list(api.StatusDone), func(j api.JobSummary) bool { return j.JobID == job.JobID })
				testenv.Equal(t, "it is listed as done at once", listed, true)
			}
		})
	}
	callers.Wait()
	s.AwaitIdle()
	testenv.Equal(t, "sandboxes", starts.Load(), 40)
	testenv.Equal(t, "events of ends", len(s.Events(api.KindCommandEnd)), 40)
}

func TestQueueKeepsItsOrder(t *testing.T) {
	s := newServer(t, &fake.Runtime{}, 1)
	jobs := []string{s.submit(fake.Block), s.submit(fake.Block), s.submit(fake.Block)}
	for i, id := range jobs {
		guest := s.guestOf(id)
		testenv.Equal(t, "jobs that wait", len(s.list(api.StatusQueued)), len(jobs)-1-i)
		guest.Exit(id)
		testenv.Equal(t, "the end", s.storedEnd(id), api.ReasonExited)
	}
}

func TestCancellingRacesWithStarts(t *testing.T) {
	s := newServer(t, &fake.Runtime{}, 2)
	var jobs []string
	for range 12 {
		jobs = append(jobs, s.submit(fake.Block))
	}
	// Each end lets the next job start just as it is killed.
	var kills sync.WaitGroup
	for _, id := range jobs {
		kills.Go(func() {
			killed, err := s.Jobs.Kill(t.Context(), api.KillJobRequest{InJob: api.InJob{InProject: s.project(), JobID: id}}, 1024)
			testenv.Equal(t, "the error", err, nil)
			testenv.Equal(t, "the end", killed.Reason, api.ReasonKilled)
		})
	}
	kills.Wait()
	s.AwaitIdle()
	testenv.Equal(t, "events of ends", len(s.Events(api.KindCommandEnd)), len(jobs))
}

func TestFailedSetUpIsTheJobsEndButAFullDiskOnlyDelaysAQueuedOne(t *testing.T) {
	failures := make(chan error, 1)
	s := newServer(t, &fake.Runtime{OnStart: func(runtime.Spec) error {
		select {
		case err := <-failures:
			return err
		default:
			return nil
		}
	}}, 1)
	failures <- errors.New("a launch has failed")
	testenv.Equal(t, "without a sandbox", s.storedEnd(s.submit("true")), api.ReasonSetupFailed)
	testenv.Equal(t, "with a refusal", s.storedEnd(s.submit(fake.Refuse)), api.ReasonSetupFailed)

	first, queued := s.submit(fake.Block), s.submit("true")
	guest := s.guestOf(first)
	failures <- syscall.ENOSPC
	guest.Exit(first)
	testenv.Equal(t, "after a full disk", s.storedEnd(queued), api.ReasonExited)
	testenv.Equal(t, "failures that were not met", len(failures), 0)
	s.AwaitIdle()
}

func TestJobThatCannotBeRecordedDoesNotRun(t *testing.T) {
	var s server
	// The token is revoked between the job's admission and its commit.
	s = newServer(t, &fake.Runtime{OnStart: func(runtime.Spec) error {
		return s.Projects.Revoke(s.Caller.Project, s.Caller.TokenID, api.Event{})
	}}, 1)
	_, err := s.run("true", 0)
	testenv.Equal(t, "the refusal", api.CodeOf(err), api.Unauthenticated)
	for _, guest := range s.Runtime.Guests() {
		testenv.Equal(t, "commands that ran", len(guest.Ran()), 0)
	}
	s.AwaitIdle()
	testenv.Equal(t, "jobs", len(s.list("")), 0)
	testenv.Equal(t, "events of ends", len(s.Events(api.KindCommandEnd)), 0)
}

func TestNextServerTakesOverJobs(t *testing.T) {
	s := newServer(t, &fake.Runtime{}, 3)
	finished, running, lost := s.submit(fake.Block), s.submit(fake.Block), s.submit(fake.Block)
	queued := s.submit("true")
	finishing, staying, dying := s.guestOf(finished), s.guestOf(running), s.guestOf(lost)
	s.Crash()
	finishing.Exit(finished)
	finishing.Die()
	dying.Die()
	s.Start()

	testenv.Equal(t, "the job that ended meanwhile", s.storedEnd(finished), api.ReasonExited)
	testenv.Equal(t, "the job whose guest died", s.storedEnd(lost), api.ReasonLost)
	testenv.Equal(t, "the queued job", s.storedEnd(queued), api.ReasonExited)
	testenv.Equal(t, "the job that runs on", s.stored(running).Status, api.StatusRunning)
	staying.Exit(running)
	testenv.Equal(t, "its end", s.storedEnd(running), api.ReasonExited)
	testenv.Equal(t, "its runs", len(staying.Ran()), 1)
	s.AwaitIdle()
}
