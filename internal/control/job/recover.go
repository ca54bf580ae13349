package job

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/masks"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Recover takes over the jobs of an earlier server: it follows those that run,
// records the end of those that have ended since, and queues the rest again.
// It removes from jails the ones that it takes.
func (s *Service) Recover(ctx context.Context, jails map[string]*jail.Jail) error {
	records, err := s.Store.LiveJobs(ctx)
	if err == nil {
		err = s.sealClearRequests(records)
	}
	if err != nil {
		return err
	}
	for i := range records {
		if err := s.requeueIfUnstarted(ctx, &records[i], jails[records[i].Jail]); err != nil {
			return err
		}
	}
	for _, record := range records {
		if record.Status == api.StatusRunning {
			if err := s.resume(ctx, record, jails[record.Jail]); err != nil {
				return err
			}
			delete(jails, record.Jail)
		}
	}
	for _, record := range records {
		if record.Status == api.StatusQueued {
			j := s.newJob(record, s.Slots.Request(record.Project))
			j.process.DropLog()
			if reason, at := s.Unrecorded.Read(record.ID); reason != "" {
				j.process.Finish(outlog.Ending{Reason: api.Reason(reason), At: at})
			} else {
				go j.awaitSlot()
			}
		}
	}
	return nil
}

// resume follows a running job, or records its end. Its sandbox may be nil or dead.
func (s *Service) resume(ctx context.Context, record store.Job, sandbox *jail.Jail) error {
	j := s.newJob(record, s.Slots.Occupy(record.Project))
	j.jail = sandbox
	workspace, err := s.Workspaces.Adopt(ctx, sandbox, record.Project, record.Workspace, record.Resources)
	if err != nil {
		return err
	}
	link := s.Links.Resume(ctx, sandbox, subjectOf(record), record.Reach)
	j.link.Store(link)
	// Its snapshot is left out: the guest and the workspace got those masks before it started.
	j.joinMasks(sandbox, masks.MountsOf(store.Origin{}, workspace))
	// A job that could not be set up has no log to tell of that.
	if reason, at := s.Unrecorded.Read(record.ID); api.Reason(reason) == api.ReasonSetupFailed {
		j.process.Finish(outlog.Ending{Reason: api.ReasonSetupFailed, At: at})
		return nil
	}
	j.process.Resume(sandbox)
	if j.process.Ending().Reason == "" {
		link.ResumeAgents(ctx, func(string) <-chan struct{} { return j.process.Done() })
		sandbox.Recover(func() error { return j.restoreMasks(ctx) })
		go j.endIfOverdue()
	}
	return nil
}

// requeueIfUnstarted puts back a job that left the queue just as its server died.
// Only the guest's word proves that nothing ran: a power cut can empty a log.
func (s *Service) requeueIfUnstarted(ctx context.Context, record *store.Job, sandbox *jail.Jail) error {
	if sandbox == nil || s.Logs.New(record.ID, nil).Began() {
		return nil
	}
	if _, err := s.Store.Sealed(ctx, requestOf(*record)); errors.Is(err, store.ErrNotFound) {
		return nil // it never was in the queue
	} else if err != nil {
		return err
	}
	// A guest that stays silent keeps its job, which is lost if it has not started.
	ctx, cancel := context.WithTimeout(ctx, jail.CallPatience)
	defer cancel()
	if !sandbox.CloseIfUnused(ctx) {
		return nil
	}
	record.Status, record.Jail, record.StartedAt = api.StatusQueued, "", time.Time{}
	return s.Store.UpdateJob(*record)
}
