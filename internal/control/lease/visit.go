package lease

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/jail"
	"github.com/sublet-sh/sublet/internal/store"
)

// A visit is one call on a sandbox. A renewing lease starts again at both its
// ends, and does not run out during it.
type visit struct {
	record store.Sandbox // as of its start
	lease  *lease        // nil if the sandbox ended earlier
}

func (s *Service) visit(ctx context.Context, project, id string) (visit, error) {
	if l := s.find(project, id); l != nil {
		return visit{l.count(+1), l}, nil
	}
	record, err := s.Store.Sandbox(ctx, project, id)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound, "the project has no sandbox with that sandbox_id; rent_list_sandboxes shows the live ones")
	} else if err == nil && isLive(record) {
		err = store.ErrRaced // it is another node's
	}
	return visit{record: record}, err
}

// visitRunning refuses a sandbox that is paused or has ended.
func (s *Service) visitRunning(ctx context.Context, project, id string) (visit, error) {
	v, err := s.visit(ctx, project, id)
	if err == nil {
		if err = v.checkRunning(); err != nil {
			v.leave()
		}
	}
	return v, err
}

// checkRunning resumes a paused sandbox that has auto_resume.
func (v *visit) checkRunning() (err error) {
	if v.lease == nil {
		return notRunningError(v.record)
	}
	if v.record.State != api.StateRunning {
		v.record, err = v.lease.awake()
	}
	return err
}

func (v *visit) checkNotEnded() error {
	if v.lease == nil || !isLive(v.record) {
		return notRunningError(v.record)
	}
	return nil
}

func (v *visit) leave() {
	if v.lease != nil {
		v.lease.count(-1)
	}
}

// current returns the record as it is now, after any renewal that is due.
func (v *visit) current() store.Sandbox {
	if v.lease == nil {
		return v.record
	}
	return v.lease.count(0)
}

func (l *lease) count(visitors int) store.Sandbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.visitors, l.visitedAt = l.visitors+visitors, time.Now()
	l.renew()
	return l.record
}

// Use calls f with the jail of a running sandbox, once that has all its masks.
func (s *Service) Use(ctx context.Context, project, id string, f func(*jail.Jail) error) error {
	v, err := s.visitRunning(ctx, project, id)
	if err != nil {
		return err
	}
	defer v.leave()
	if err := v.lease.masks.Give(ctx, nil); err != nil {
		return err
	}
	return f(v.lease.jail)
}

// change calls apply, under its lock, with a lease that has not ended.
func (s *Service) change(ctx context.Context, project, id string, apply func(*lease) error) (api.Sandbox, error) {
	v, err := s.visit(ctx, project, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer v.leave()
	if err := v.checkNotEnded(); err != nil {
		return api.Sandbox{}, err
	}
	v.lease.mu.Lock()
	if err = notRunningError(v.lease.record); isLive(v.lease.record) {
		err = apply(v.lease)
	}
	record := v.lease.record
	v.lease.mu.Unlock()
	return s.show(record), err
}
