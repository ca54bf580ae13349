package sandbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A Claim says what a sandbox is used for. It is all that a sandbox gets after its launch.
type Claim struct {
	// ID is that of the lease or job.
	ID, Project string
	// Workspace is nil for a sandbox whose /work is scratch.
	Workspace *Workspace
	// Mounts are further folders, each at its own place.
	Mounts []Workspace
	// Env has variables that lie beneath all others.
	Env map[string]string
	// Controller is nil for a sandbox that runs no command, and so needs no link.
	Controller network.Controller
	Reach      network.Reach
}

// A Workspace is a folder that outlives the sandbox.
type Workspace struct {
	runtime.Folder
	// MaxBytes returns its limit as that is now. It is nil for a folder that is not measured.
	MaxBytes func() int64
}

// A Request asks for a new sandbox.
type Request struct {
	Claim
	Spec runtime.Spec
	// Standard says that the spec is the project's default. It then gets spares from its first use, not its second.
	Standard bool
	// PreferVolume gives it a volume, and so a hard limit on disk, if the disk has ample room.
	PreferVolume bool
	// From, if set, is a stopped sandbox whose files it is to go on with. Call [Sandbox.TakeFolder] once it is ready.
	From *Sandbox
	// Memory, if set, has the processes that it is to go on with. A [runtime.MemoryError] says that it cannot.
	Memory *Memory
}

// Create returns a sandbox in which nothing has run. Call [Sandbox.Close] afterwards.
func (m *Manager) Create(ctx context.Context, r Request) (*Sandbox, error) {
	s, err := m.take(ctx, r)
	if lost, ok := errors.AsType[*runtime.MemoryError](err); ok {
		return nil, lost
	} else if err != nil {
		return nil, cmp.Or[error](refusalIn(err), &LaunchError{err})
	}
	if r.From == nil {
		s.ownsFolder = true
	}
	if err := s.setUp(ctx, r); err != nil {
		s.Abandon()
		return nil, err
	}
	return s, nil
}

// refusalIn returns the part of an error that tells the caller of a place that cannot be had, or nil.
func refusalIn(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.InvalidArgument {
		return refusal
	}
	return nil
}

// A LaunchError means that there was no sandbox to be had, whatever it was to be used for.
type LaunchError struct{ Cause error }

func (e *LaunchError) Error() string { return e.Cause.Error() }
func (e *LaunchError) Unwrap() error { return e.Cause }

func (m *Manager) take(ctx context.Context, r Request) (_ *Sandbox, err error) {
	if r.Memory != nil {
		if r.Spec.Image, err = r.Spec.Image.WithKeptPrograms(r.Memory.Folder); err != nil {
			return nil, err
		}
	}
	if r.From != nil {
		return m.restart(ctx, r.From, r)
	}
	size := int64(r.Spec.DiskMB) << 20
	if r.PreferVolume && m.Monitor.CanSpareVolume(size) {
		// The launch checks again, since other calls may be taking volumes too.
		bounded := r
		bounded.Spec.Volume = true
		bounded.Spec.LeaveFree = m.Monitor.Disk + size
		if s, err := m.takeNew(ctx, bounded); !errors.Is(err, disk.ErrNoRoom) {
			return s, err
		}
	}
	return m.takeNew(ctx, r)
}

func (m *Manager) takeNew(ctx context.Context, r Request) (*Sandbox, error) {
	if r.Spec.Image.Building || r.Memory != nil { // which no spare can be
		return m.pool.limit(ctx, func() (*Sandbox, error) { return m.launchFor(r) })
	}
	return m.pool.take(ctx, poolRequest{Spec: r.Spec, Project: r.Project, Standard: r.Standard})
}

func (s *Sandbox) setUp(ctx context.Context, r Request) error {
	// Mounting them only now lets one pool of spares serve every workspace.
	folders := s.foldersOf(r.Claim)
	err := s.prepareFor(ctx, folders, r.Spec)
	if err == nil && r.Memory == nil {
		err = s.mount(folders)
	}
	if err != nil {
		return cmp.Or(refusalIn(err), err)
	}
	s.watchDisk(r.Spec.DiskMB, folders)
	if r.Workspace == nil && r.Spec.Image.WorkDir != "" {
		if err := s.Guest.SetWorkDir(ctx, r.Spec.Image.WorkDir); err != nil {
			return err
		}
	}
	if r.Env != nil {
		if err := s.Guest.AddDefaults(ctx, r.Env); err != nil {
			return err
		}
	}
	if r.Controller == nil {
		return nil
	}
	if r.From == nil {
		s.Link = s.manager.Network.Open(s.forLink(r.Claim), r.Controller)
	} else {
		s.Link = s.manager.Network.Reopen(ctx, s.forLink(r.Claim), r.Controller)
	}
	s.OnClose(s.Link.Close)
	if r.Memory != nil {
		if err := s.Link.Inherit(r.Memory.StandIns); err != nil {
			return err
		}
	}
	return s.Link.SetNetwork(ctx, r.Reach, nil)
}

func (s *Sandbox) forLink(c Claim) network.Sandbox {
	return network.Sandbox{ID: c.ID, Project: c.Project, Folder: s.folder, Guest: s.Guest, InNetwork: s.InNetwork}
}
