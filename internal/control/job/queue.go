package job

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// fullDiskRetry is how long a job that has met a full disk waits before it tries again.
const fullDiskRetry = 500 * time.Millisecond

// enqueue stores the job with all that a later server needs to run it, and its secrets as references.
func (j *job) enqueue(o order, save func(store.Job, ...vault.Text) error) error {
	request, err := json.Marshal(o)
	if err != nil {
		return err
	}
	record := j.Record()
	if err := save(record, vault.Text{SealedID: requestOf(record), Content: request}); err != nil {
		return err
	}
	go j.awaitSlot()
	return nil
}

// awaitSlot starts a queued job when its turn comes. If that fails then so has the job, which is how its caller learns.
// But it has been accepted, so a full disk only delays it.
func (j *job) awaitSlot() {
	granted := j.slot.Granted()
	if j.service.Paused {
		granted = nil
	}
	select {
	case <-granted:
	case <-j.wanted.Done():
	}
	for j.wanted.Err() == nil {
		prepared, err := j.leaveQueue()
		switch {
		case err == nil:
			j.run(prepared)
			return
		case !store.IsFull(err):
			j.fail(err)
			return
		}
		if sandbox := j.sandbox.Swap(nil); sandbox != nil {
			sandbox.Close()
		}
		select {
		case <-time.After(fullDiskRetry):
		case <-j.wanted.Done():
		}
	}
	j.process.Finish(outlog.Ending{Reason: api.ReasonKilled})
}

// leaveQueue prepares the job's command by the policy and the secrets as they are now, and stores it as running.
func (j *job) leaveQueue() (*process.Prepared, error) {
	s := j.service
	ctx := context.Background()
	o, err := s.storedOrder(j.Record())
	if err != nil {
		return nil, err
	}
	if err := s.Gate.StillHolds(ctx, o.ProjectID, api.GrantRun); err != nil {
		return nil, err
	}
	env, err := s.Gate.Resolve(ctx, o.ProjectID, o.Env)
	if err == nil && o.HostRef == "" {
		o.origin, err = j.resolveAgain(o)
	}
	if err != nil {
		return nil, err
	}
	prepared, err := j.prepare(o, env)
	if err != nil {
		return nil, err
	}
	if err := j.commitStart(func(r store.Job) error { return s.Store.Commit(store.JobUpdate(r)) }); err != nil {
		prepared.Cancel()
		return nil, err
	}
	return prepared, nil
}

// resolveAgain returns the origin of a job that leaves the queue, and raises its isolation
// if the project's minimum or the snapshot of that name has become stronger meanwhile.
func (j *job) resolveAgain(o order) (origin store.Origin, err error) {
	s, record := j.service, j.Record()
	isolation, err := s.Provisioner.IsolationNow(j.wanted, record.Project, record.Isolation)
	if err == nil && o.Build == nil {
		caller := project.Caller{Project: record.Project, TokenID: record.CreatedBy}
		caller.Defaults.Isolation = isolation
		if o.Isolation != "" {
			o.Isolation = isolation
		}
		origin, isolation, err = s.originOf(j.wanted, caller, o.RunJobRequest)
	}
	if err == nil {
		j.change(func(record *store.Job) { record.Isolation = isolation })
	}
	return origin, err
}
