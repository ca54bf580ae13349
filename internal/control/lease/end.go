package lease

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/store"
)

// Terminate ends a sandbox, and returns when its processes are gone.
func (s *Service) Terminate(ctx context.Context, project, id string) (api.Sandbox, error) {
	if l := s.find(project, id); l != nil {
		return s.show(l.end(api.EndTerminated)), nil
	}
	return s.Get(ctx, project, id)
}

// TerminateMatching ends the project's live sandboxes that have the given labels.
func (s *Service) TerminateMatching(project string, labels map[string]string) api.List[api.Sandbox] {
	return s.terminateWhere(func(r store.Sandbox) bool { return r.Project == project && r.Metadata.Has(labels) })
}

// TerminateWhere ends the sandboxes that match, by their project and the token that created them, and counts them.
func (s *Service) TerminateWhere(match func(project, token string) bool) int {
	return len(s.terminateWhere(func(r store.Sandbox) bool { return match(r.Project, r.CreatedBy) }).Data)
}

func (s *Service) terminateWhere(match func(store.Sandbox) bool) api.List[api.Sandbox] {
	leases := slices.DeleteFunc(s.live.All(), func(l *lease) bool { return !match(l.Record()) })
	slices.SortFunc(leases, func(a, b *lease) int { return cmp.Compare(b.id, a.id) })

	records := make([]store.Sandbox, len(leases))
	var ending sync.WaitGroup
	for i, l := range leases {
		ending.Go(func() { records[i] = l.end(api.EndTerminated) })
	}
	ending.Wait()
	return store.Show(api.List[store.Sandbox]{Data: records}, s.show)
}

// died ends a lease whose guest has exited by itself.
func (l *lease) died() {
	record := l.Record()
	switch {
	case !isLive(record):
	case time.Now().After(record.TimeoutAt.Add(l.service.guestLease(record).ThenPause)):
		l.end(api.EndTimeout)
	default:
		slog.Warn("a sandbox died", "sandbox", l.id, "output", l.sandbox.Output())
		l.end(api.EndLost)
	}
}

// ended returns a live record as it is after an end.
func ended(r store.Sandbox, reason api.EndReason) store.Sandbox {
	r.State = api.StateTerminated
	r.EndReason = reason
	r.EndedAt = store.Now()
	r.PausedAt = time.Time{}
	switch reason {
	case api.EndLost:
		r.State = api.StateFailed
	case api.EndTimeout:
		r.EndedAt = r.TimeoutAt // which the guest kept to if the server was down
	case api.EndTerminated:
	}
	return r
}

// setEnded makes the lease take no more work. The caller holds mu.
func (l *lease) setEnded(record store.Sandbox) {
	l.set(record)
	if l.expiry != nil {
		l.expiry.Stop()
	}
}

// end ends the sandbox and its processes, and returns the final record. Every caller returns when that is done.
func (l *lease) end(reason api.EndReason) store.Sandbox {
	l.endOnce.Do(func() {
		s := l.service
		record := l.finalRecord(reason)
		end := provision.End{ID: l.id, Reason: string(record.EndReason), At: record.EndedAt}
		// The end is stored first, so that a later server knows why the processes have ended.
		s.Store.Flush()
		firstTry := s.storeEnd(record)
		if firstTry != nil {
			s.Ends.Note(end)
		}
		l.stopProcesses(record.EndReason)
		l.release()
		if firstTry == nil {
			s.live.Remove(l.id)
			return
		}
		// The sandbox may have made room by now.
		s.Ends.Record(end, func() error { return s.storeEnd(record) }, func() { s.live.Remove(l.id) })
	})
	return l.Record()
}

func (l *lease) finalRecord(reason api.EndReason) store.Sandbox {
	usage := l.sandbox.Usage()
	l.service.charge(l, usage)
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	if isLive(record) {
		record = ended(record, reason)
	}
	record.Blocked = l.sandbox.Link.BlockedSince(time.Time{})
	record.Usage = usage
	l.setEnded(record)
	return record
}

func (s *Service) storeEnd(r store.Sandbox) error {
	return s.Store.Commit(store.SandboxUpdate(r, eventOf(r, api.KindSandboxEnd, string(r.EndReason))))
}

func (l *lease) stopProcesses(reason api.EndReason) {
	running := l.processes.all()
	if reason != api.EndLost {
		for _, p := range running {
			p.Expect(api.ReasonSandboxEnded)
		}
	}
	l.sandbox.Shutdown()
	for _, p := range running {
		p.Wait(context.Background(), guestapi.KillGrace)
	}
}

// abandon gives up a lease that never got a record, unless it has been ended meanwhile.
func (l *lease) abandon() { l.endOnce.Do(l.release) }

// release gives back all that the lease has taken.
func (l *lease) release() {
	l.sandbox.Close()
	l.slot.Release()
}
