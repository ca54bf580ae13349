package lease

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Recover takes over the sandboxes of an earlier server, and records the end of
// those that have ended since. It removes from jails the ones that it takes.
func (s *Service) Recover(ctx context.Context, jails map[string]*jail.Jail) error {
	sandboxes, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	processes, err := s.Store.LiveProcesses(ctx)
	if err != nil {
		return err
	}
	leases := map[string]*lease{}
	for _, record := range sandboxes {
		if reason, at := s.Unrecorded.Read(record.ID); reason != "" {
			// Its processes and its jail are then dealt with as if the end had been on record.
			if err := s.recordNotedEnd(record, api.EndReason(reason), at); err != nil {
				return err
			}
			continue
		}
		l := s.newLease(record, s.Slots.Occupy(record.Project))
		l.jail, leases[record.ID] = jails[record.Jail], l
		if err := l.adopt(ctx); err != nil {
			return err
		}
		l.link = s.Links.Resume(ctx, l.jail, l.subject(), record.Reach)
		delete(jails, record.Jail)
	}
	for _, record := range processes {
		if err := s.resume(ctx, leases[record.Sandbox], record, jails); err != nil {
			return err
		}
	}
	for _, l := range leases {
		alive := l.jail != nil && l.jail.Alive()
		if alive {
			l.mu.Lock()
			l.pauseIfDue()
			l.mu.Unlock()
		}
		if !alive || time.Now().After(l.record.TimeoutAt) {
			l.died()
			continue
		}
		if err := l.begin(func() error { return nil }); err != nil {
			return err
		}
		l.jail.Recover(func() error { return l.restoreGuest(ctx) })
		l.link.ResumeAgents(ctx, l.endOf)
	}
	return nil
}

// restoreGuest tells an adopted guest its terms and masks, since the earlier server may have died before it did.
// If the guest has died instead, begin notices. If the masks fail, the next call on the sandbox tries again.
func (l *lease) restoreGuest(ctx context.Context) error {
	l.mu.Lock()
	err := l.tellGuest(l.record)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.masks.Give(ctx, nil)
}

func (s *Service) recordNotedEnd(record store.Sandbox, reason api.EndReason, at time.Time) error {
	l := &lease{id: record.ID, project: record.Project, service: s, record: record}
	l.close(reason)
	l.record.EndedAt = at
	if err := l.storeEnd(); err != nil {
		return err
	}
	s.Unrecorded.Remove(l.id)
	return nil
}

// adopt takes over the workspace, the masks and the env of a sandbox, if it still has a jail.
func (l *lease) adopt(ctx context.Context) error {
	if l.jail == nil {
		return nil
	}
	workspace, err := l.service.Workspaces.Adopt(ctx, l.jail, l.project, l.record.Workspace, l.record.Resources)
	if err != nil {
		return err
	}
	l.joinMasks(workspace)
	return l.sealEnvFile()
}

// resume follows a process, or records its end. The lease is nil if its own end is on record.
func (s *Service) resume(ctx context.Context, l *lease, record store.Process, jails map[string]*jail.Jail) error {
	if l != nil && l.jail != nil && l.jail.Alive() {
		if p, err := l.track(record, new(atomic.Bool)); err == nil {
			p.Resume(l.jail)
			return nil
		}
	}
	project, err := s.Store.ProjectOfSandbox(ctx, record.Sandbox)
	if err != nil {
		return err
	}
	sandbox, err := s.Store.Sandbox(ctx, project, record.Sandbox)
	if err != nil {
		return err
	}
	p := s.Logs.New(record.ID, func(outlog.Ending) {})
	if sandbox.State == api.StateTerminated {
		// The earlier server may have died between the record and the guest.
		p.Expect(api.ReasonSandboxEnded)
		if j := jails[sandbox.Jail]; j != nil && j.Alive() {
			j.Shutdown()
		}
	}
	p.Resume(nil)
	s.recordEnding(project, record, p.Tally(p.Ending()), func() {})
	return nil
}

// endOf returns the end of a process, or of the sandbox if id is empty, or nil if that is past.
func (l *lease) endOf(id string) <-chan struct{} {
	if id == "" {
		return l.jail.Gone()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p, runs := l.processes[id]; runs {
		return p.Done()
	}
	return nil
}
