package lease

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/process"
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
	lost := map[string][]store.Process{}
	for _, record := range processes {
		p, err := s.resumeProcess(ctx, leases[record.Sandbox], record)
		if err != nil {
			return err
		} else if p.Ending().Reason == api.ReasonLost {
			lost[record.Sandbox] = append(lost[record.Sandbox], record)
		}
	}
	for _, l := range leases {
		s.live.Add(l.id, l)
		if adopted := l.sandbox(); adopted.Stopped() {
			l.resumeOnDisk(lost[l.id])
		} else if !l.resume(ctx) {
			l.died(adopted)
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
	found := s.Provisioner.Sandboxes.Discovered(record.Folder)
	guest := found.Guest
	record = withLastRenewal(record, guest)
	if err := s.Provisioner.KeepOwnDraft(ctx, workOf(record)); err != nil {
		return nil, err
	}
	isKept := record.Lasts() && (record.OnDisk || !guest.Alive()) && !s.isOver(record)
	if found.HasFolder() && (isKept || record.RollingFrom != "") {
		stopped, err := s.Provisioner.AdoptStopped(ctx, record.Folder, workOf(record), record.Hibernated)
		if err != nil { // its restart tries again
			slog.Error("cannot end the processes of a sandbox that is on disk", "sandbox", record.ID, "error", err)
		}
		l := s.newLease(record, stopped, nil)
		return l, l.sealEnvFile()
	}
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

// resumeOnDisk takes over a sandbox that has no guest, as after a reboot, and whose processes were lost so.
func (l *lease) resumeOnDisk(lost []store.Process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	switch record := l.Record(); {
	case l.service.isOver(record): // its clock ends it, once its rollback is finished
	case !record.OnDisk:
		record.Untold = joinNotes(lossNote(record, lost, nil, false), record.Untold)
		l.set(record)
		l.outlast(api.EndLost)
	case record.State == api.StateRunning && time.Until(record.TimeoutAt) > 0: // a rollback was cut short
		l.slot = l.service.Slots.Occupy(l.project)
		err = l.goOn()
	case record.State == api.StateRunning:
		l.outlast(api.EndTimeout)
		err = l.finishRollback(context.Background())
	case record.RollingFrom != "" || record.KeptBytes == 0:
		err = errors.Join(l.finishRollback(context.Background()), l.rest(l.Record()))
	}
	if err != nil {
		slog.Error("cannot finish what the last server had begun with a sandbox", "sandbox", l.id, "error", err)
	}
	l.startClock()
}

// resume starts an adopted lease again, and reports false if it is over instead.
func (l *lease) resume(ctx context.Context) bool {
	adopted := l.sandbox()
	if !adopted.Alive() {
		return false
	}
	l.mu.Lock()
	// Work may have held a renewing lease meanwhile, which its expiry finds out.
	inTime := renews(l.Record())
	if !inTime {
		l.pauseIfDue()
		inTime = time.Now().Before(l.Record().TimeoutAt)
	}
	if inTime {
		l.begin()
	}
	l.mu.Unlock()
	if !inTime {
		return false
	}
	// The earlier server may have died between storing a change and telling the guest.
	adopted.Guest.Recover(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		record := l.Record()
		if !isLive(record) || l.sandbox() != adopted {
			return nil
		}
		return l.tellGuest(record)
	})
	adopted.Restore(ctx, l.processes.endOf)
	if canHibernate(l.Record()) {
		// Once the steps before it are through, and with no wait for it.
		adopted.Guest.Recover(func() error {
			go l.hibernateInTurn()
			return nil
		})
	}
	return true
}

// resumeProcess follows a process, or records its end. The lease is nil if its own end is on record.
func (s *Service) resumeProcess(ctx context.Context, l *lease, record store.Process) (*process.Process, error) {
	if l != nil && l.sandbox().Stopped() && l.Record().Hibernated {
		p := l.add(record)
		p.Suspend()
		return p, nil
	} else if l != nil && l.sandbox().Alive() {
		if p, err := l.track(record, false); err == nil {
			p.Resume(l.sandbox().Guest)
			return p, nil
		}
	}
	project, err := s.Store.ProjectOfSandbox(ctx, record.Sandbox)
	if err != nil {
		return nil, err
	}
	owner, err := s.Store.Sandbox(ctx, project, record.Sandbox)
	if err != nil {
		return nil, err
	}
	p := s.Logs.New(record.ID, func(outlog.Ending) {})
	if owner.State == api.StateTerminated {
		// The earlier server may have died between storing the end and telling the guest.
		p.Expect(api.ReasonSandboxEnded)
		s.Provisioner.Sandboxes.Discovered(owner.Folder).Shutdown()
	} else if l != nil && l.sandbox().Stopped() {
		p.Expect(api.ReasonLost)
	}
	p.Resume(guestclient.Exited())
	s.recordEnd(project, record, p, p.Ending(), store.ProcessEnd, func() {})
	return p, nil
}
