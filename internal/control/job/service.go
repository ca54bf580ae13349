// Package job is the policy for one-off commands, each of which runs in a sandbox of its own or on an SSH host,
// and for builds.
//
// A job waits in its project's queue until a slot is free. Its record says
// "running" before the guest may run its command, so no crash can make it
// run twice.
package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/store"
)

// A Service runs all projects' jobs. It is safe for concurrent use.
type Service struct {
	Store       *store.Store
	Provisioner *provision.Provisioner
	Gate        *admission.Gate
	Idempotency *admission.Idempotency
	Slots       *admission.Slots
	Audit       *audit.Trail
	Cluster     *cluster.Member
	Logs        process.Logs
	Ends        provision.Ends
	// Paused keeps queued jobs from starting.
	Paused bool

	live provision.Registry[store.Job, *job]
}

// Get returns a job, after waiting for it as long as the request says.
func (s *Service) Get(ctx context.Context, r api.GetJobRequest) (api.Job, error) {
	j, err := s.find(ctx, r.ProjectID, r.JobID)
	if err != nil {
		return api.Job{}, err
	}
	return s.view(ctx, j, r.JobView)
}

// List returns a project's jobs.
func (s *Service) List(ctx context.Context, r api.ListJobsRequest) (api.List[api.JobSummary], error) {
	s.Store.Flush() // or a list of ended jobs would lack the newest
	records, err := s.live.List(
		func() (api.List[store.Job], error) { return s.Store.Jobs(ctx, r.ProjectID, r) },
		func(record store.Job) string { return record.ID },
		func(record store.Job) bool { return r.Status == "" || record.Status == r.Status })
	return store.Show(records, summarize), err
}

// Kill signals or ends a job, and takes it out of the queue if it is there.
func (s *Service) Kill(ctx context.Context, r api.KillJobRequest, maxBytes int) (api.Job, error) {
	signal, err := process.ParseSignal(r.Signal)
	if err != nil {
		return api.Job{}, err
	}
	j, err := s.find(ctx, r.ProjectID, r.JobID)
	if err == nil {
		err = j.kill(ctx, signal)
	}
	if err != nil {
		return api.Job{}, err
	}
	return s.view(ctx, j, api.JobView{Bounded: api.Bounded{MaxBytes: maxBytes}})
}

// CancelWhere ends the jobs that match, by their project and the token that started them, and counts them.
func (s *Service) CancelWhere(ctx context.Context, match func(project, token string) bool) (int, error) {
	s.Store.Flush()
	defer s.Store.Flush() // so that all are on record as ended, even one that has exited meanwhile
	jobs := slices.DeleteFunc(s.live.All(), func(j *job) bool {
		record := j.Record()
		return !match(record.Project, record.CreatedBy)
	})
	for _, j := range jobs {
		j.dequeue() // all first, or each that ends would let the next one start
	}
	errs := make([]error, len(jobs))
	var ending sync.WaitGroup
	for i, j := range jobs {
		ending.Go(func() { errs[i] = j.kill(ctx, 0) })
	}
	ending.Wait()
	return len(jobs), errors.Join(errs...)
}

// Process returns a job's command, to read from or write to.
func (s *Service) Process(ctx context.Context, at api.InJob) (*process.Process, error) {
	j, err := s.find(ctx, at.ProjectID, at.JobID)
	if err != nil {
		return nil, err
	}
	return j.process, nil
}

// Has reports whether a job is live on this node.
func (s *Service) Has(id string) bool { return s.live.Get(id) != nil }

func (s *Service) find(ctx context.Context, project, id string) (*job, error) {
	if j := s.live.Get(id); j != nil && j.Record().Project == project {
		return j, nil
	}
	record, err := s.Store.Job(ctx, project, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, api.Errorf(api.NotFound,
			"the project has no job with that job_id; use the one that executor_run returned")
	case err != nil:
		return nil, err
	case record.At.IsZero():
		return nil, store.ErrRaced // it is another node's
	}
	return &job{record: record, process: s.Logs.Ended(id, process.Result(record.Ending), nil), dequeue: func() {}}, nil
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
