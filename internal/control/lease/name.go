package lease

import (
	"context"
	"errors"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

func checkName(name string) error {
	if name != "" && (!project.ValidName(name) || store.IsSandboxID(name)) {
		return api.Errorf(api.InvalidArgument,
			"a sandbox's name is %s; it must not look like a sandbox_id", project.NameRule)
	}
	return nil
}

// IDOf returns the id of the project's live sandbox of a name, or else of the last that had it.
// It returns any other text as it is.
func (s *Service) IDOf(ctx context.Context, project, idOrName string) (string, error) {
	if idOrName == "" || store.IsSandboxID(idOrName) {
		return idOrName, nil
	}
	record, err := s.Store.SandboxNamed(ctx, project, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		return idOrName, nil
	}
	return record.ID, err
}

// LiveNamed returns the id of the project's live sandbox of a name, which may be on any node.
func (s *Service) LiveNamed(ctx context.Context, project, name string) (id string, found bool) {
	if name == "" {
		return "", false
	}
	record, err := s.Store.SandboxNamed(ctx, project, name) // an error comes again when it is to be made
	return record.ID, err == nil && isLive(record)
}

// rentNamed returns the live sandbox of a name, or else calls rent to make it.
func (s *Service) rentNamed(
	ctx context.Context, caller project.Caller, o order, rent func() (api.Sandbox, error),
) (api.Sandbox, error) {
	project, name := caller.Project, o.Name
	unlock, err := s.naming.Lock(ctx, project, name)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	record, err := s.Store.SandboxNamed(ctx, project, name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return api.Sandbox{}, err
	}
	if err == nil && isLive(record) {
		if err := s.checkSameIsolation(ctx, caller, o.Isolation, record); err != nil {
			return api.Sandbox{}, err
		}
		found, err := s.Get(ctx, project, record.ID)
		if err == nil && found.EndedAt != nil {
			err = &api.Error{Code: api.Unavailable, Message: "the sandbox of that name is ending; try again", RetryAfter: 1}
		}
		found.Note = joinNotes("A sandbox of that name existed, so the other arguments were not applied.", found.Note)
		return found, err
	}
	if err := s.Provisioner.Catalog.CheckRoom(ctx, project, "a new named sandbox", 1); err != nil {
		return api.Sandbox{}, err
	}
	return rent()
}

// keepFor returns how long a sandbox may stay paused.
func (s *Service) keepFor(r store.Sandbox) time.Duration {
	if r.Name != "" {
		return store.Forever
	}
	return s.KeepPaused
}

// knownBytes returns what the sandbox's files were last seen to take.
func (l *lease) knownBytes() int64 {
	if record := l.Record(); record.OnDisk {
		return record.KeptBytes
	}
	return orZero(l.sandbox().KnownUsage().DiskBytes)
}

// countKept brings up to date what a named sandbox counts toward its project's disk. The caller holds mu.
func (l *lease) countKept() {
	const slack = 1 << 20
	record := l.Record()
	bytes := l.knownBytes()
	if record.Name != "" && !record.Features.HardDiskLimit && max(bytes-record.KeptBytes, record.KeptBytes-bytes) > slack {
		record.KeptBytes = bytes
		_ = l.save(record) // or else the next sample does
	}
}
