package lease

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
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
	leases := slices.DeleteFunc(s.leases(), func(l *lease) bool { return !match(l.snapshot()) })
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
	record := l.snapshot()
	switch {
	case !isLive(record):
	case time.Now().After(record.TimeoutAt.Add(l.service.termsOf(record).ThenPause)):
		l.end(api.EndTimeout)
	default:
		if l.jail != nil {
			slog.Warn("a sandbox died", "sandbox", l.id, "output", l.jail.LastWords())
		}
		l.end(api.EndLost)
	}
}

// close marks the lease as ended, so that it takes no more work, and reports
// whether it was live. The caller holds mu, and calls end next.
func (l *lease) close(reason api.EndReason) bool {
	if !isLive(l.record) {
		return false
	}
	l.record.PausedAt = time.Time{}
	l.record.State, l.record.EndReason, l.record.EndedAt = api.StateTerminated, reason, store.Now()
	switch reason {
	case api.EndLost:
		l.record.State = api.StateFailed
	case api.EndTimeout:
		l.record.EndedAt = l.record.TimeoutAt // which the guest kept to if the server was down
	case api.EndTerminated:
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	return true
}

// end ends the sandbox and its processes. Every caller returns when that is done.
// That cannot be taken back, so a record that cannot be written now is retried.
func (l *lease) end(reason api.EndReason) store.Sandbox {
	l.endOnce.Do(func() {
		var usage api.Usage
		if l.jail != nil {
			usage = l.service.Supply.Usage(l.jail)
			l.service.charge(l, usage)
		}
		l.mu.Lock()
		l.close(reason)
		l.record.Blocked, l.record.Usage = l.link.BlockedSince(time.Time{}), usage
		record, running := l.record, slices.Collect(maps.Values(l.processes))
		l.mu.Unlock()
		l.final.Store(&record)

		l.service.Store.CatchUp()
		// It is tried again below, when the sandbox has made room.
		if l.storeEnd() != nil {
			l.service.Unrecorded.Add(l.id, string(record.EndReason), record.EndedAt)
		}
		if record.EndReason != api.EndLost {
			for _, p := range running {
				p.Expect(api.ReasonSandboxEnded)
			}
		}
		if l.jail != nil {
			l.jail.Shutdown()
		}
		for _, p := range running {
			p.Wait(context.Background(), guestapi.KillGrace)
		}
		l.release()
	})
	err := l.service.Store.Insist(func() error {
		err := l.storeEnd()
		if err == nil {
			l.service.forget(l) // until then, the store has it as live
			l.service.Unrecorded.Remove(l.id)
		}
		return err
	})
	if err != nil {
		slog.Error("cannot record the end of a sandbox yet", "sandbox", l.id, "error", err)
	}
	return l.snapshot()
}

func (l *lease) storeEnd() error {
	l.endMu.Lock()
	defer l.endMu.Unlock()
	if l.endStored {
		return nil
	}
	record, event := l.snapshot(), l.subject()
	event.Kind, event.Outcome = api.KindSandboxEnd, string(record.EndReason)
	err := l.service.Store.UpdateSandbox(record, event)
	l.endStored = err == nil
	return err
}

// abandon gives up a lease that never got a record, unless a sweep has ended it meanwhile.
func (l *lease) abandon() {
	l.endOnce.Do(func() {
		l.endStored = true
		l.release()
	})
}

// release gives back all that the lease has taken.
func (l *lease) release() {
	l.link.Close()
	l.masks.Leave()
	if l.jail != nil {
		l.service.Supply.Discard(l.jail)
	}
	l.releaseWorkspace()
	l.slot.Release()
}
