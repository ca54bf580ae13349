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
	"github.com/sublet-sh/sublet/internal/store"
)

// Terminate ends a sandbox, and returns when its processes are gone.
func (s *Service) Terminate(ctx context.Context, project, id string) (api.Sandbox, error) {
	if l := s.find(project, id); l != nil {
		return s.show(l.end(api.EndTerminated)), nil
	}
	h, err := s.findElsewhere(ctx, project, id)
	if err == nil && isLive(h.record) {
		err = h.checkNotEnded()
	}
	return s.show(h.record), err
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

// died ends a lease whose guest has exited by itself, or puts it on disk if it lasts.
func (l *lease) died(dead *provision.Sandbox) {
	l.mu.Lock()
	record := l.Record()
	var reason api.EndReason
	switch {
	case !isLive(record) || l.sandbox() != dead || dead.Stopped():
	case l.service.isOver(record):
		reason = api.EndTimeout
	case record.Lasts() && dead.HasFolder():
		l.outlast(api.EndLost)
	default:
		slog.Warn("a sandbox died", "sandbox", l.id, "output", dead.Output())
		reason = api.EndLost
	}
	l.mu.Unlock()
	if reason != "" {
		l.end(reason)
	}
}

// isOver reports whether a lease has run out, and so has any pause that was to follow.
func (s *Service) isOver(r store.Sandbox) bool {
	return time.Now().After(r.TimeoutAt.Add(s.guestLease(r).ThenPause))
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
		if record.EndReason == api.EndLost {
			l.stopProcesses("")
		} else {
			l.stopProcesses(api.ReasonSandboxEnded)
		}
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
	usage := l.sandbox().Usage()
	l.service.charge(l, usage)
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	if isLive(record) {
		l.finishBeforeEnd()
		record = ended(l.Record(), reason)
	}
	record.Blocked = l.sandbox().Link.BlockedSince(time.Time{})
	record.Usage = usage
	l.setEnded(record)
	return record
}

func (s *Service) storeEnd(r store.Sandbox) error {
	return s.Store.Commit(store.SandboxUpdate(r, eventOf(r, api.KindSandboxEnd, string(r.EndReason))))
}

// abandon gives up a lease that never got a record, unless it has been ended meanwhile.
func (l *lease) abandon() { l.endOnce.Do(l.release) }

// release gives back all that the lease has taken.
func (l *lease) release() {
	l.sandbox().Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.releaseSlot()
}
