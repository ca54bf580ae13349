package lease

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// A handle is one call's hold on a sandbox, which renews a renewing lease. Release it when the call ends.
type handle struct {
	record store.Sandbox // as of the call's start
	lease  *lease        // nil if the sandbox ended earlier, or its node is down
	// isRepeat says that the call's process is that of an earlier call with its key, and so not its own to end.
	isRepeat bool
}

func (s *Service) acquire(ctx context.Context, project, id string) (handle, error) {
	if l := s.find(project, id); l != nil {
		return handle{record: l.countCalls(+1), lease: l}, nil
	}
	return s.findElsewhere(ctx, project, id)
}

// peek returns a handle that renews no lease, and must not be released.
func (s *Service) peek(ctx context.Context, project, id string) (handle, error) {
	if l := s.find(project, id); l != nil {
		return handle{record: l.Record(), lease: l}, nil
	}
	return s.findElsewhere(ctx, project, id)
}

// findElsewhere returns the handle of a sandbox that is not live on this node.
func (s *Service) findElsewhere(ctx context.Context, project, id string) (handle, error) {
	record, err := s.Store.Sandbox(ctx, project, id)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			"the project has no sandbox with that sandbox_id or name; rent_list_sandboxes shows the live ones")
	} else if err == nil && isLive(record) {
		err = s.checkNodeDown(ctx, record)
	}
	return handle{record: record}, err
}

// checkNodeDown has the call routed again, unless the record is all that can answer for a live sandbox.
func (s *Service) checkNodeDown(ctx context.Context, record store.Sandbox) error {
	if s.Cluster == nil {
		return store.ErrRaced
	}
	home, err := s.Cluster.Home(ctx, store.ThingWithID(record.Project, record.ID))
	if err == nil && (home == nil || !home.IsDown()) {
		return store.ErrRaced
	}
	return err
}

// acquireRunning refuses a sandbox that is paused or has ended.
func (s *Service) acquireRunning(ctx context.Context, project, id string) (handle, error) {
	h, err := s.acquire(ctx, project, id)
	if err != nil {
		return h, err
	}
	if err := h.checkRunning(); err != nil {
		h.release()
		return h, err
	}
	return h, nil
}

// checkRunning resumes a paused sandbox that sleeps or has auto_resume.
func (h *handle) checkRunning() (err error) {
	if h.lease == nil {
		return h.checkNotEnded()
	}
	if !isReady(h.record) {
		h.record, err = h.lease.awake()
	}
	return err
}

func (h *handle) checkNotEnded() error {
	if !isLive(h.record) {
		return notRunningError(h.record)
	} else if h.lease == nil {
		return cluster.Absent("the sandbox", h.record.Node)
	}
	return nil
}

var errInterrupted = api.Errorf(api.Conflict,
	"the sandbox lost its processes during the call, as in a pause or a rollback; it lives on, so try again")

// explain replaces the error of a call that has lost its guest, if the sandbox lives on. The caller does not hold mu.
func (l *lease) explain(used *provision.Sandbox, err error) error {
	if api.CodeOf(err) != api.SandboxEnded {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if record := l.Record(); isLive(record) && (record.Lasts() || l.sandbox() != used) {
		return errInterrupted
	}
	return err
}

func (h *handle) release() {
	if h.lease != nil {
		h.lease.countCalls(-1)
	}
}

// current returns the record as it is now, after any renewal that is due.
func (h *handle) current() store.Sandbox {
	if h.lease == nil {
		return h.record
	}
	return h.lease.countCalls(0)
}

// Use calls f with a running sandbox, once that has all its masks, and the latest of a folder that it follows.
func (s *Service) Use(ctx context.Context, project, id string, f func(*sandbox.Sandbox) error) error {
	h, err := s.acquireRunning(ctx, project, id)
	if err != nil {
		return err
	}
	defer h.release()
	used := h.lease.sandbox()
	if err = used.Ready(ctx); err == nil {
		err = f(used.Sandbox)
	}
	return h.lease.explain(used, err)
}

// change calls apply, under the lease's lock, with a record that has not ended.
func (s *Service) change(
	ctx context.Context, project, id string, apply func(*lease, store.Sandbox) error,
) (api.Sandbox, error) {
	h, err := s.acquire(ctx, project, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer h.release()
	if err := h.checkNotEnded(); err != nil {
		return api.Sandbox{}, err
	}
	l := h.lease
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.Record()
	if !isLive(record) {
		return api.Sandbox{}, notRunningError(record)
	}
	err = apply(l, record)
	return s.show(l.Record()), err
}
