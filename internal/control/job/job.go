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
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/node/process"

	"github.com/sublet-sh/sublet/internal/control/supply"
	"github.com/sublet-sh/sublet/internal/control/uplink"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// An order is what a job is to run: in a sandbox, or else on an SSH host.
type order struct {
	api.RunJobRequest
	HostRef string `json:"host_ref,omitempty"`
	// origin is not kept in the queue, where a name can come to mean another.
	origin store.Origin
}

// A job is one job, from its acceptance until its end is on record.
type job struct {
	service          *Service
	process          *process.Process
	slot             *admission.Ticket
	releaseWorkspace func()
	// wanted ends when dequeue is called, after which the job must not start.
	wanted  context.Context
	dequeue context.CancelFunc
	// refused is set if the job was not accepted after all, and so has no record.
	refused atomic.Bool
	link    atomic.Pointer[uplink.Link]
	masks   atomic.Pointer[masks.Member]

	mu     sync.Mutex
	record store.Job
	jail   *jail.Jail
}

func (s *Service) newJob(record store.Job, slot *admission.Ticket) *job {
	j := &job{service: s, record: record, slot: slot, releaseWorkspace: s.Workspaces.Hold(record.Project, record.Workspace)}
	j.wanted, j.dequeue = context.WithCancel(context.Background())
	j.process = s.Logs.New(record.ID, j.ended)
	j.process.Blocked = func() []string { return j.link.Load().BlockedSince(time.Time{}) }
	s.remember(record.ID, j)
	return j
}

func (j *job) snapshot() store.Job {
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

// start runs a job that has not been queued. A sandbox that cannot be set up is the job's failure;
// the only error is that of save, which stores the record.
func (j *job) start(o order, env admission.Env, save func(store.Job) error) error {
	record := sync.OnceValue(func() error { return save(j.change(markRunning)) })
	err := j.run(o, env, record)
	saveErr := record() // a job that failed before that has a record too
	if err != nil {
		j.fail(err)
	}
	return saveErr
}

func markRunning(record *store.Job) { record.Status, record.StartedAt = api.StatusRunning, store.Now() }

// run starts the command, if record succeeds. After an error, nothing has run.
func (j *job) run(o order, env admission.Env, record func() error) error {
	if o.HostRef != "" {
		return j.runRemotely(o, record)
	}
	return j.runInSandbox(o, env, record)
}

// runInSandbox starts the command in a new sandbox, if record succeeds.
func (j *job) runInSandbox(o order, env admission.Env, record func() error) error {
	ctx := context.Background()
	sandbox, workspace, err := j.service.Workspaces.Sandbox(ctx, supply.Order{Project: o.ProjectID, Origin: o.origin, Resources: o.Resources}, o.Workspace)
	if err != nil {
		return err
	}
	placed := j.change(func(record *store.Job) { j.jail, record.Jail = sandbox, sandbox.Name })
	if err := j.service.Supply.Monitor.Admit(sandbox); err != nil {
		return err
	}
	link, err := j.service.Links.Open(ctx, sandbox, subjectOf(placed), placed.Reach)
	if j.link.Store(link); err != nil {
		return err
	}
	start := guestapi.Start{Script: o.Command, Argv: o.Argv, OpenStdin: o.Stdin, Timeout: seconds(o.Timeout), Sole: true}
	if start.Env, err = link.Lend(ctx, env, uplink.Borrower{Done: j.process.Done()}); err != nil {
		return err
	}
	if err := j.joinMasks(sandbox, masks.MountsOf(o.origin, workspace)).Start(ctx, env.Secrets); err != nil {
		return err
	}
	if err := j.process.Start(sandbox, start, record); err != nil {
		return err
	}
	go j.endIfOverdue()
	return nil
}

// endIfOverdue enforces the timeout if the guest does not.
func (j *job) endIfOverdue() {
	const grace = 10 * time.Second
	record := j.snapshot()
	left := max(seconds(record.TimeoutS)-time.Since(record.StartedAt), 0)
	if !j.process.Wait(context.Background(), left+grace) {
		j.process.Finish(outlog.Ending{Reason: api.ReasonTimeout}) // which destroys the sandbox
	}
}

// subjectOf returns the ids that a job's events carry.
func subjectOf(r store.Job) api.Event {
	return api.Event{ProjectID: r.Project, TokenID: r.CreatedBy, JobID: r.ID}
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

// ended records the end, and gives back all that the job has taken.
func (j *job) ended(ending outlog.Ending) {
	var sandbox *jail.Jail
	j.link.Load().Settle()
	tally := j.process.Tally(ending)
	record := j.change(func(record *store.Job) {
		record.Status, record.Ending = api.StatusFailed, tally
		if ending.Reason == api.ReasonExited {
			record.Status = api.StatusDone
		}
		sandbox = j.jail
	})
	if err := j.service.Store.Insist(func() error { return j.recordEnd(record) }); err != nil {
		slog.Error("cannot record the end of a job yet", "job", record.ID, "error", err)
		j.service.Unrecorded.Add(record.ID, string(ending.Reason), ending.At)
	}
	if j.link.Load().Close(); sandbox != nil {
		j.service.Supply.Discard(sandbox)
	}
	j.masks.Load().Leave()
	j.dequeue()
	j.releaseWorkspace()
	j.slot.Release()
}

// recordEnd forgets the job once its record can answer for it.
func (j *job) recordEnd(r store.Job) error {
	if !j.refused.Load() {
		event := subjectOf(r)
		event.Command, event.Message = r.Command, r.Detail
		if err := j.service.Store.UpdateJob(r, j.service.Audit.Ended(event, r.Ending)); err != nil {
			return err
		}
	}
	j.service.forget(r.ID)
	j.service.Unrecorded.Remove(r.ID)
	return nil
}

func (j *job) kill(ctx context.Context, signal syscall.Signal) error {
	j.dequeue()
	if j.process.Ending().Reason != "" {
		return nil
	}
	err := j.process.Kill(ctx, signal)
	if errors.Is(err, jail.ErrStalled) && signal == 0 {
		j.process.Finish(outlog.Ending{Reason: api.ReasonKilled}) // which destroys the sandbox
		return nil
	}
	return err
}
