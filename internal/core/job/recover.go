package job

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// Recover takes over the jobs of an earlier server: it follows those that run,
// records the end of those that have ended since, and queues the rest again.
// It removes from jails the ones that it takes.
func (s *Service) Recover(ctx context.Context, jails map[string]*jail.Jail) error {
	records, err := s.Store.LiveJobs(ctx)
	for i := range records {
		if err := s.requeueIfUnstarted(ctx, &records[i], jails[records[i].Jail]); err != nil {
			return err
		}
	}
	for _, record := range records {
		if record.Status == api.StatusRunning {
			j := s.newJob(record, s.Slots.Occupy(record.Project))
			j.jail = jails[record.Jail]
			delete(jails, record.Jail)
			s.Workspaces.Adopt(ctx, j.jail, record.Project, record.Workspace, record.Resources)
			link := s.Links.Resume(ctx, j.jail, subjectOf(record), record.Reach)
			j.link.Store(link)
			if j.process.Resume(j.jail); j.process.Ending().Reason == "" {
				link.ResumeAgents(ctx, func(string) <-chan struct{} { return j.process.Done() })
				go j.endIfOverdue()
			}
		}
	}
	for _, record := range records {
		if record.Status == api.StatusQueued {
			j := s.newJob(record, s.Slots.Request(record.Project))
			j.process.DropLog()
			if reason := s.Unrecorded.Reason(record.ID); reason != "" {
				j.process.Finish(outlog.Ending{Reason: api.Reason(reason)})
			} else {
				go j.awaitSlot()
			}
		}
	}
	return err
}

// requeueIfUnstarted puts back a job that left the queue just as its server died.
// Only the guest's word proves that nothing ran: a power cut can empty a log.
func (s *Service) requeueIfUnstarted(ctx context.Context, record *store.Job, sandbox *jail.Jail) error {
	if record.Request == "" || sandbox == nil || !sandbox.CloseIfUnused(ctx) {
		return nil
	}
	record.Status, record.Jail, record.StartedAt = api.StatusQueued, "", time.Time{}
	return s.Store.UpdateJob(*record)
}
