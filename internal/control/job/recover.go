package job

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Recover takes over the jobs of an earlier server: it follows those that run,
// records the end of those that have ended since, and queues the rest again.
func (s *Service) Recover(ctx context.Context) error {
	defer s.Store.Flush()
	records, err := s.Store.LiveJobs(ctx)
	if err != nil {
		return err
	}
	if err := s.sealClearRequests(records); err != nil {
		return err
	}
	for i := range records {
		if err := s.requeueIfUnstarted(ctx, &records[i]); err != nil {
			return err
		}
	}
	// Those that run take their slots before any in the queue asks for one.
	for _, record := range records {
		if record.Status != api.StatusRunning {
			continue
		}
		if err := s.resume(ctx, record); err != nil {
			return err
		}
	}
	for _, record := range records {
		if record.Status == api.StatusQueued {
			s.requeue(record)
		}
	}
	return nil
}

// resume follows a running job, or records its end.
func (s *Service) resume(ctx context.Context, record store.Job) error {
	// The record lacks its snapshot, but the guest and the workspace got those masks before it started.
	sandbox, err := s.Provisioner.Adopt(ctx, record.Folder, workOf(record))
	if err != nil {
		return err
	}
	j := s.newJob(record, s.Slots.Occupy(record.Project))
	j.sandbox.Store(sandbox)
	// A job that could not be set up has no log to tell of that.
	if end, _ := s.Ends.Noted(record.ID); api.Reason(end.Reason) == api.ReasonSetupFailed {
		j.process.Finish(outlog.Ending{Reason: api.ReasonSetupFailed, At: end.At})
		return nil
	}
	j.process.Resume(sandbox.Guest)
	if j.process.Ending().Reason == "" {
		sandbox.Restore(ctx, func(string) <-chan struct{} { return j.process.Done() })
		go j.endIfOverdue()
	}
	return nil
}

func (s *Service) requeue(record store.Job) {
	j := s.newJob(record, s.Slots.Request(record.Project))
	j.process.DropLog()
	if end, noted := s.Ends.Noted(record.ID); noted {
		j.process.Finish(outlog.Ending{Reason: api.Reason(end.Reason), At: end.At})
	} else {
		go j.awaitSlot()
	}
}

// requeueIfUnstarted puts back a job that left the queue just as its server died.
// Only the guest's word proves that nothing ran: a power cut can empty a log.
func (s *Service) requeueIfUnstarted(ctx context.Context, record *store.Job) error {
	if record.Folder == "" || s.Logs.New(record.ID, nil).Began() {
		return nil
	}
	if _, err := s.Store.Sealed(ctx, requestOf(*record)); errors.Is(err, store.ErrNotFound) {
		return nil // it never was in the queue
	} else if err != nil {
		return err
	}
	// A guest that stays silent keeps its job, which is lost if it has not started.
	ctx, cancel := context.WithTimeout(ctx, guestclient.CallTimeout)
	defer cancel()
	if !s.Provisioner.Sandboxes.Discovered(record.Folder).CloseIfUnused(ctx) {
		return nil
	}
	record.Status = api.StatusQueued
	record.Folder = ""
	record.StartedAt = time.Time{}
	return s.Store.Commit(store.JobUpdate(*record))
}
