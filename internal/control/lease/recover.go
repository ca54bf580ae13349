package lease

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/store"
)

// Recover takes over the leases of an earlier server, and records the end of those that have ended since.
func (s *Service) Recover(ctx context.Context) error {
	defer s.Store.Flush()
	records, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	processes, err := s.Store.LiveProcesses(ctx)
	if err != nil {
		return err
	}
	leases := map[string]*lease{}
	for _, record := range records {
		if end, noted := s.Ends.Noted(record.ID); noted {
			// Its processes and its sandbox are then dealt with as if the end had been on record.
			err = s.recordNotedEnd(record, end)
		} else {
			leases[record.ID], err = s.adopt(ctx, record)
		}
		if err != nil {
			return err
		}
	}
	for _, record := range processes {
		if err := s.resumeProcess(ctx, leases[record.Sandbox], record); err != nil {
			return err
		}
	}
	for _, l := range leases {
		s.live.Add(l.id, l)
		if !l.resume(ctx) {
			l.died()
		}
	}
	return nil
}

func (s *Service) recordNotedEnd(record store.Sandbox, end provision.End) error {
	record = ended(record, api.EndReason(end.Reason))
	record.EndedAt = end.At
	if err := s.storeEnd(record); err != nil {
		return err
	}
	s.Ends.Forget(record.ID)
	return nil
}

func (s *Service) adopt(ctx context.Context, record store.Sandbox) (*lease, error) {
	guest := s.Provisioner.Sandboxes.Discovered(record.Folder).Guest
	record = withLastRenewal(record, guest)
	guest.AssumeLease(s.guestLease(record)) // before masks can be sent to it
	sandbox, err := s.Provisioner.Adopt(ctx, record.Folder, workOf(record))
	if err != nil {
		return nil, err
	}
	l := s.newLease(record, sandbox, s.Slots.Occupy(record.Project))
	if !guest.Alive() {
		return l, nil
	}
	return l, l.sealEnvFile()
}

// resume starts an adopted lease again, and reports false if it is over instead.
func (l *lease) resume(ctx context.Context) bool {
	if !l.sandbox.Alive() {
		return false
	}
	l.mu.Lock()
	l.pauseIfDue()
	inTime := time.Now().Before(l.Record().TimeoutAt)
	if inTime {
		l.begin()
	}
	l.mu.Unlock()
	if !inTime {
		return false
	}
	// The earlier server may have died between storing a change and telling the guest.
	l.sandbox.Guest.Recover(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		record := l.Record()
		if !isLive(record) {
			return nil
		}
		return l.tellGuest(record)
	})
	l.sandbox.Restore(ctx, l.processes.endOf)
	return true
}

// resumeProcess follows a process, or records its end. The lease is nil if its own end is on record.
func (s *Service) resumeProcess(ctx context.Context, l *lease, record store.Process) error {
	if l != nil && l.sandbox.Alive() {
		if p, err := l.track(record); err == nil {
			p.Resume(l.sandbox.Guest)
			return nil
		}
	}
	project, err := s.Store.ProjectOfSandbox(ctx, record.Sandbox)
	if err != nil {
		return err
	}
	owner, err := s.Store.Sandbox(ctx, project, record.Sandbox)
	if err != nil {
		return err
	}
	p := s.Logs.New(record.ID, func(outlog.Ending) {})
	if owner.State == api.StateTerminated {
		// The earlier server may have died between storing the end and telling the guest.
		p.Expect(api.ReasonSandboxEnded)
		s.Provisioner.Sandboxes.Discovered(owner.Folder).Shutdown()
	}
	p.Resume(guestclient.Exited())
	s.recordEnd(project, record, p, p.Ending(), func() {})
	return nil
}
