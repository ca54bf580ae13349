package job

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/build"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// overdueGrace is how long past its timeout a job is left to its guest.
const overdueGrace = 10 * time.Second

// An order is what a job is to run: a command in a sandbox, or else one on an SSH host, or a build.
type order struct {
	api.RunJobRequest
	HostRef string                 `json:"host_ref,omitempty"`
	Build   *api.BuildImageRequest `json:"build,omitempty"`
	// origin is not kept in the queue, where a name can come to mean another.
	origin store.Origin
	// isolation is the one that the job was admitted with, which its record keeps.
	isolation api.Isolation
}

// A job is one job, from its acceptance until its end is on record.
type job struct {
	service           *Service
	process           *process.Process
	slot              *admission.Ticket
	releaseWorkspaces func()
	// wanted ends when dequeue is called, after which the job must not start.
	wanted  context.Context
	dequeue context.CancelFunc
	// sandbox is nil while the job is queued, for one on an SSH host, and for a build.
	sandbox atomic.Pointer[provision.Sandbox]
	build   atomic.Pointer[build.Build]

	mu     sync.Mutex
	record store.Job
}

func (s *Service) newJob(record store.Job, slot *admission.Ticket) *job {
	j := &job{service: s, record: record, slot: slot}
	j.releaseWorkspaces = s.Provisioner.HoldWorkspaces(workOf(record))
	j.wanted, j.dequeue = context.WithCancel(context.Background())
	j.process = s.Logs.New(record.ID, j.ended)
	j.process.Blocked = j.blocked
	s.live.Add(record.ID, j)
	return j
}

// Record returns the record as it is now, which can be ahead of the store.
func (j *job) Record() store.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.record
}

// change applies a change to the record, and returns the result.
func (j *job) change(apply func(*store.Job)) store.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	apply(&j.record)
	return j.record
}

func (j *job) blocked() []string {
	if sandbox := j.sandbox.Load(); sandbox != nil {
		return sandbox.Link.BlockedSince(time.Time{})
	} else if b := j.build.Load(); b != nil {
		return b.Blocked()
	}
	return nil
}

// workOf returns what a record says of its sandbox.
func workOf(r store.Job) provision.Work {
	return provision.Work{
		Subject: subjectOf(r), Isolation: r.Isolation,
		Resources: r.Resources, Workspace: r.Workspace, Mounts: r.Mounts, Reach: r.Reach,
	}
}

// subjectOf returns the ids that a job's events carry.
func subjectOf(r store.Job) api.Event {
	return api.Event{ProjectID: r.Project, TokenID: r.CreatedBy, JobID: r.ID}
}

// prepare makes the job's command ready, or its build.
func (j *job) prepare(o order, env network.Env) (*process.Prepared, error) {
	if o.HostRef != "" {
		return j.prepareRemote(o)
	} else if o.Build != nil {
		return j.prepareBuild(o)
	}
	work := workOf(j.Record())
	work.Origin = o.origin
	sandbox, resolved, err := j.service.Provisioner.Create(context.Background(), work, env)
	if err != nil {
		return nil, err
	}
	j.sandbox.Store(sandbox)
	if err := sandbox.CheckRoomToRun(); err != nil {
		return nil, err
	}
	start := guestapi.Start{
		Script: o.Command, Argv: o.Argv, Env: resolved, OpenStdin: o.Stdin, Timeout: seconds(o.Timeout), Sole: true,
	}
	if o.PTY {
		start.Terminal = &o.TerminalSize
	}
	return j.process.Prepare(sandbox.Guest, start)
}

// commitStart stores the record as running by calling save, and only then makes that the job's.
func (j *job) commitStart(save func(store.Job) error) error {
	started := j.Record()
	started.Status = api.StatusRunning
	started.StartedAt = store.Now()
	if sandbox := j.sandbox.Load(); sandbox != nil {
		started.Folder = sandbox.Name
	}
	if err := save(started); err != nil {
		return err
	}
	j.change(func(record *store.Job) { *record = started })
	return nil
}

// start runs a job that has not been queued. A sandbox that cannot be set up is the job's failure;
// the only error is that of save, which stores the record.
func (j *job) start(o order, env network.Env, save func(store.Job) error) error {
	prepared, setupErr := j.prepare(o, env)
	if err := j.commitStart(save); err != nil {
		if prepared != nil {
			prepared.Cancel()
		}
		return err
	}
	if setupErr != nil {
		j.fail(setupErr)
	} else {
		j.run(prepared)
	}
	return nil
}

// run runs a command whose job is on record as running.
func (j *job) run(prepared *process.Prepared) {
	if err := prepared.Run(); err != nil {
		j.fail(err)
	} else if j.sandbox.Load() != nil {
		go j.endIfOverdue()
	}
}

// endIfOverdue enforces the timeout if the guest does not.
func (j *job) endIfOverdue() {
	record := j.Record()
	left := max(seconds(record.TimeoutS)-time.Since(record.StartedAt), 0)
	if !j.process.Wait(context.Background(), left+overdueGrace) {
		j.process.Finish(outlog.Ending{Reason: api.ReasonTimeout}) // which closes the sandbox
	}
}

func (j *job) fail(cause error) { j.process.Finish(j.failure(cause)) }

// failure notes why the job could not be set up, and returns its ending.
func (j *job) failure(cause error) outlog.Ending {
	detail := "the server could not set up the sandbox; its log tells the operator why"
	if explained, ok := errors.AsType[*api.Error](cause); ok {
		detail = explained.Message
	} else if store.IsFull(cause) {
		detail = "the server's disk is full; run it again once its operator has made room"
	} else {
		slog.Error("cannot start a job", "job", j.process.ID, "error", cause)
	}
	j.change(func(record *store.Job) { record.Detail = detail })
	return outlog.Ending{Reason: api.ReasonSetupFailed}
}

func (j *job) kill(ctx context.Context, signal syscall.Signal) error {
	j.dequeue()
	if j.process.Ending().Reason != "" {
		return nil
	}
	err := j.process.Kill(ctx, signal)
	if errors.Is(err, guestclient.ErrStalled) && signal == 0 {
		j.process.Finish(outlog.Ending{Reason: api.ReasonKilled}) // which closes the sandbox
		return nil
	}
	return err
}
