// Package job runs one-off commands, each in a sandbox of its own or on an SSH host.
//
// A job waits in its project's queue until a slot is free. Its record says
// "running" before the guest may run its command, so no crash can make it
// run twice.
package job

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	maxQueued    = 1000
	maxArgvBytes = 1 << 20
)

// A Service runs all projects' jobs. It is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Supply     *supply.Supply
	Workspaces *workspace.Service
	Gate       *admission.Gate
	Masks      *masks.Keeper
	Links      *uplink.Service
	Audit      *audit.Trail
	Repeats    *admission.Idempotency
	Slots      *admission.Slots
	Logs       process.Logs
	Unrecorded process.UnrecordedEnds
	// Paused keeps queued jobs from starting.
	Paused bool

	mu   sync.Mutex
	live map[string]*job
}

// Run starts or queues a job, and waits for it as long as the request says.
func (s *Service) Run(ctx context.Context, caller project.Caller, r api.RunJobRequest) (api.Job, error) {
	r.Workspace = WorkspaceOf(caller, r)
	if err := s.check(r); err != nil {
		return api.Job{}, err
	}
	if !r.Ephemeral {
		if err := workspace.CheckName(r.Workspace); err != nil {
			return api.Job{}, err
		}
	}
	s.Workspaces.Expect(caller.Project, r.Workspace, 0)
	return s.once(ctx, caller, r.IdempotencyKey, r.JobView, func(key store.Key) (*job, error) {
		r.Env = admission.Beneath(caller.Defaults.Env, r.Env)
		reach, takes := uplink.ReachOf(r.Reach, api.GrantRun)
		origin, err := s.originOf(ctx, caller, r)
		if err != nil {
			return nil, err
		}
		pass, err := s.Gate.Admit(ctx, caller, key, r.Env, takes...)
		if err == nil {
			r.Resources, err = s.Supply.Resources(ctx, caller.Project, r.Resources)
		}
		if err != nil {
			return nil, err
		}
		return s.accept(ctx, caller, pass, order{RunJobRequest: r, origin: origin}, reach)
	})
}

// WorkspaceOf returns the workspace that a request means, if any.
func WorkspaceOf(caller project.Caller, r api.RunJobRequest) string {
	if !r.Ephemeral {
		return cmp.Or(r.Workspace, workspace.Default)
	} else if r.Workspace == caller.Defaults.Workspace {
		return ""
	}
	return r.Workspace
}

func (s *Service) originOf(ctx context.Context, caller project.Caller, r api.RunJobRequest) (store.Origin, error) {
	return s.Supply.Catalog.Resolve(ctx, caller, catalog.Choice{Image: r.Image, Snapshot: r.SnapshotID})
}

// once returns the view of the job that accept makes, or that an earlier call with the key made.
func (s *Service) once(ctx context.Context, caller project.Caller, key string, view api.JobView, accept func(store.Key) (*job, error)) (api.Job, error) {
	var j *job
	earlier, err := s.Repeats.Once(ctx, caller.Project, key, func(key store.Key) (err error) {
		j, err = accept(key)
		return err
	})
	if earlier != "" {
		j, err = s.find(ctx, caller.Project, earlier)
	}
	if err != nil {
		return api.Job{}, err
	}
	return s.view(ctx, j, view)
}

func (s *Service) check(r api.RunJobRequest) error {
	size := 0
	for _, argument := range r.Argv {
		size += len(argument)
	}
	switch {
	case (r.Command == "") == (len(r.Argv) == 0):
		return api.Errorf(api.InvalidArgument, "give exactly one of command (a script for bash) and argv (a program and its arguments)")
	case r.Ephemeral && r.Workspace != "":
		return api.Errorf(api.InvalidArgument, "an ephemeral job has no workspace; leave out one of the two")
	case size > maxArgvBytes:
		return api.Errorf(api.TooLarge, "argv is larger than %d KiB; pass large data in a file", maxArgvBytes>>10)
	}
	return cmp.Or(admission.CheckEnv(r.Env), uplink.CheckNarrowing(r.Narrowing),
		admission.CheckCommand("command", r.Command), admission.CheckCommand("argv", r.Argv...))
}

// accept stores a new job, and starts it if its project has a free slot.
func (s *Service) accept(ctx context.Context, caller project.Caller, pass *admission.Pass, o order, reach store.Reach) (*job, error) {
	if err := s.Supply.Cluster.CheckNotDraining(); err != nil {
		return nil, err
	}
	// Now, so that no other node makes it while the job waits here.
	if err := s.Workspaces.Claim(context.WithoutCancel(ctx), caller.Project, o.Workspace); err != nil {
		return nil, err
	}
	slot := s.Slots.RequestThen(caller.Project, func() { cluster.Unreserve(ctx) })
	if slot.Ahead >= maxQueued {
		slot.Release()
		return nil, &api.Error{Code: api.QuotaExceeded, Message: "the project's queue of jobs is full; wait for some to end, or cancel some", RetryAfter: 5}
	}
	j := s.newJob(store.Job{
		ID: store.NewID(store.JobPrefix), Project: caller.Project, Status: api.StatusQueued,
		Command: pass.Label(cmp.Or(o.Command, shellescape.QuoteCommand(o.Argv))), HostRef: o.HostRef, Reach: reach, Resources: o.Resources,
		Workspace: o.Workspace, Metadata: pass.Metadata(o.Metadata), CreatedBy: caller.TokenID, CreatedAt: store.Now(), TimeoutS: o.Timeout,
	}, slot)
	create := func(record store.Job, texts ...vault.Text) error {
		event := caller.Event(api.KindCommandStart)
		if event.JobID, event.Outcome = record.ID, api.OutcomeStarted; record.Status == api.StatusQueued {
			event.Outcome = string(api.StatusQueued)
		}
		save := func(receipt store.Receipt) error { return s.Store.CreateJob(record, receipt) }
		err := pass.Commit(event, s.Gate.Vault.WithReceipt(save, texts...))
		j.refused.Store(err != nil)
		return err
	}
	if slot.Ready() {
		return j, j.start(o, pass.Env, func(record store.Job) error { return create(record) })
	}
	return j, j.enqueue(o, create)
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
	unrecorded := s.unrecordedEnds()
	records, err := s.Store.Jobs(ctx, r.ProjectID, r)
	for i, record := range records.Data {
		if final, ended := unrecorded[record.ID]; ended {
			records.Data[i] = final
		}
	}
	records.Data = slices.DeleteFunc(records.Data, func(record store.Job) bool { return r.Status != "" && record.Status != r.Status })
	return store.Show(records, summarize), err
}

// unrecordedEnds returns, by id, the jobs that have ended while the store may still have them as live.
func (s *Service) unrecordedEnds() map[string]store.Job {
	ends := map[string]store.Job{}
	for _, j := range s.jobs() {
		if record := j.snapshot(); !record.At.IsZero() {
			ends[record.ID] = record
		}
	}
	return ends
}

func (s *Service) jobs() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.live))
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
	jobs := slices.DeleteFunc(s.jobs(), func(j *job) bool {
		record := j.snapshot()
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
func (s *Service) Has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id] != nil
}

func (s *Service) find(ctx context.Context, project, id string) (*job, error) {
	s.mu.Lock()
	j := s.live[id]
	s.mu.Unlock()
	if j != nil && j.snapshot().Project == project {
		return j, nil
	}
	record, err := s.Store.Job(ctx, project, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, api.Errorf(api.NotFound, "the project has no job with that job_id; use the one that executor_run returned")
	case err != nil:
		return nil, err
	case record.At.IsZero():
		return nil, store.ErrRaced // it is another node's
	}
	return &job{record: record, process: s.Logs.Ended(id, record.Ending, nil), dequeue: func() {}}, nil
}

func (s *Service) remember(id string, j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[string]*job{}
	}
	s.live[id] = j
}

func (s *Service) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, id)
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
