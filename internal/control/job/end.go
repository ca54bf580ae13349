package job

import (
	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// abandon gives up a job whose record could not be stored.
func (j *job) abandon() {
	j.service.live.Remove(j.process.ID) // first, since it has no record to take an end
	j.process.Finish(outlog.Ending{Reason: api.ReasonSetupFailed})
}

// ended records the end, and gives back all that the job has taken. The process calls it, once.
func (j *job) ended(ending outlog.Ending) {
	sandbox := j.sandbox.Load()
	if sandbox != nil {
		sandbox.Link.Settle()
	}
	result := store.Ending(j.process.Result(ending))
	record := j.change(func(record *store.Job) {
		record.Ending = result
		record.Status = api.StatusFailed
		if ending.Reason == api.ReasonExited {
			record.Status = api.StatusDone
		}
	})
	if j.service.Has(record.ID) {
		j.service.recordEnd(record)
	}
	if sandbox != nil {
		sandbox.Close()
	}
	j.dequeue()
	j.releaseWorkspaces()
	j.slot.Release()
}

func (s *Service) recordEnd(r store.Job) {
	prepare := func() store.Write {
		event := subjectOf(r)
		event.Command = r.Command
		event.Message = r.Detail
		return store.JobUpdate(r, s.Audit.Ended(event, r.Ending))
	}
	recorded := func() { s.live.Remove(r.ID) }
	// The log has an exit too, so the reply need not wait for the record, unless another node could read that first.
	if r.Status == api.StatusDone && s.Cluster == nil {
		s.Store.Defer(prepare, recorded)
		return
	}
	end := provision.End{ID: r.ID, Reason: string(r.Reason), At: r.At}
	s.Ends.Record(end, func() error { return s.Store.Commit(prepare()) }, recorded)
}
