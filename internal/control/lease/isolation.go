package lease

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// checkKeepsMemory refuses a snapshot or a fork with memory, of a sandbox whose runtime cannot copy that.
func checkKeepsMemory(r store.Sandbox, memory bool) error {
	if !memory || r.Features.MemorySnapshot {
		return nil
	}
	return api.Errorf(api.Unsupported, "memory can be copied only from a sandbox with isolation: gvisor, and this "+
		"one has %s; leave memory out to copy its files, or create a sandbox with that isolation", r.Isolation)
}

// checkSameIsolation refuses to return a named sandbox in the place of one with another isolation.
// A call that names none takes any that is as strong as its default.
func (s *Service) checkSameIsolation(
	ctx context.Context, caller project.Caller, named api.Isolation, found store.Sandbox,
) error {
	wanted, err := s.Provisioner.WantedIsolation(ctx, caller, named)
	if err != nil {
		return err
	}
	afterWake, err := s.Provisioner.AtLeastMinimum(ctx, found.Project, found.Isolation)
	if err != nil {
		return err
	}
	has, remedy := afterWake, "pass that isolation, choose another name, or terminate it"
	if isReady(found) && found.Isolation != afterWake {
		has, remedy = found.Isolation, "pause it with keep: files, and it comes back with that isolation"
	}
	if named == "" {
		wanted = wanted.AtLeast(has)
	}
	if has == wanted {
		return nil
	}
	return api.Errorf(api.Conflict, "the sandbox of that name has isolation %s, not %s; %s", has, wanted, remedy)
}

// stopIfTooWeak puts a frozen sandbox on disk if its project now demands a stronger isolation, which it then gets
// at its restart. The caller holds mu.
func (l *lease) stopIfTooWeak(ctx context.Context) error {
	record, p := l.Record(), l.service.Provisioner
	if !isPaused(record) || record.OnDisk {
		return nil
	}
	isolation, err := p.AtLeastMinimum(ctx, l.project, record.Isolation)
	if err != nil || isolation == record.Isolation {
		return err
	}
	if err := p.CheckIsolation(isolation); err != nil {
		return err
	}
	return l.putOnDisk(record)
}

// isolateForRestart returns a record with the isolation that the sandbox's next guest is to have.
func (s *Service) isolateForRestart(ctx context.Context, r store.Sandbox) (store.Sandbox, error) {
	isolation, err := s.Provisioner.IsolationNow(ctx, r.Project, r.Isolation)
	if err == nil && isolation != r.Isolation {
		r.Isolation = isolation
		r.Untold = joinNotes(r.Untold, "The sandbox now has isolation "+string(isolation)+", which its project demands.")
	}
	return r, err
}
