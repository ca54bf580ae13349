package job

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// fullDiskRetry is how long a job that has met a full disk waits before it tries again.
const fullDiskRetry = 500 * time.Millisecond

// enqueue stores the job with all that a later server needs to run it, and its secrets as references.
func (j *job) enqueue(o order, save func(store.Job, ...vault.Text) error) error {
	request, err := json.Marshal(o)
	if err == nil {
		record := j.snapshot()
		err = save(record, vault.Text{SealedID: requestOf(record), Content: request})
	}
	if err != nil {
		j.fail(err)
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
		err := j.startFromQueue()
		if err == nil {
			return
		} else if !store.IsFull(err) {
			j.fail(err)
			return
		}
		j.undoStart()
		select {
		case <-time.After(fullDiskRetry):
		case <-j.wanted.Done():
		}
	}
	j.process.Finish(outlog.Ending{Reason: api.ReasonKilled})
}

func (j *job) startFromQueue() error {
	o, err := j.service.storedOrder(j.snapshot())
	if err != nil {
		return err
	}
	if err := j.service.Gate.StillHolds(context.Background(), o.ProjectID, api.GrantRun); err != nil {
		return err
	}
	env, err := j.service.Gate.Resolve(context.Background(), o.ProjectID, o.Env)
	if err == nil && o.HostRef == "" {
		o.origin, err = j.service.originOf(j.wanted, project.Caller{Project: o.ProjectID, TokenID: j.snapshot().CreatedBy}, o.RunJobRequest)
	}
	if err != nil {
		return err
	}
	return j.run(o, env, func() error {
		record := j.snapshot()
		markRunning(&record)
		if err := j.service.Store.UpdateJob(record); err != nil {
			return err
		}
		j.change(func(own *store.Job) { own.Status, own.StartedAt = record.Status, record.StartedAt })
		return nil
	})
}

// undoStart gives back the sandbox of a start that ran nothing.
func (j *job) undoStart() {
	var sandbox *jail.Jail
	j.change(func(record *store.Job) { sandbox, j.jail, record.Jail = j.jail, nil, "" })
	j.link.Swap(nil).Close()
	j.masks.Swap(nil).Leave()
	if sandbox != nil {
		j.service.Supply.Discard(sandbox)
	}
}
