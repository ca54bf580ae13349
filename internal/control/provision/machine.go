package provision

import (
	"context"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Machine is what this server's host has proved able to do for sandboxes, and the server's defaults.
type Machine struct {
	Space               ids.Space
	Host                *image.Image
	CanPause, LimitsCPU bool
	Volumes             Volumes
	// CheckGVisor returns why sandboxes cannot run under gVisor and what to do about it, or nil if they can.
	CheckGVisor func() error
	// DiskFloor is the bytes that a volume must leave free.
	DiskFloor int64

	Standard            api.Resources
	StandardWorkspaceMB int
}

// Volumes says which sandboxes get a volume as scratch space, and so a hard limit.
// The others get a plain folder, which is measured.
type Volumes int

// The choices.
const (
	NoVolumes Volumes = iota
	// VolumesOnRequest gives one to a sandbox whose disk_mb is not the default, while the disk has ample room.
	VolumesOnRequest
	AlwaysVolumes
)

// Features says what the machine's sandboxes can do, when they start from an origin with an isolation.
func (m *Machine) Features(origin store.Origin, isolation api.Isolation) api.Features {
	return api.Features{
		RootUser:       m.Space.Mode != ids.Single,
		WritableSystem: m.Host.WritableSystem || origin.Layer != "",
		Sudo:           m.Host.Sudo,
		Pause:          m.CanPause || isolation == api.IsolationGVisor,
		MemorySnapshot: isolation == api.IsolationGVisor,
		HardDiskLimit:  m.Volumes == AlwaysVolumes,
	}
}

// Enforced returns the limits that hold on the machine.
func (m *Machine) Enforced() []api.Limit {
	enforced := []api.Limit{api.LimitDisk, api.LimitMemory, api.LimitProcesses}
	if m.LimitsCPU {
		enforced = append(enforced, api.LimitCPU)
	}
	slices.Sort(enforced)
	return enforced
}

// SpecFor returns how sandboxes are launched from the host image, for the project whose ids are in the given slot.
func (m *Machine) SpecFor(slot int, resources api.Resources) runtime.Spec {
	spec := runtime.Spec{
		Isolation: api.IsolationBubblewrap,
		Image:     m.Host, IDs: m.Space.Range(slot), Resources: resources, Rootless: m.Space.Rootless(),
	}
	if m.Volumes == AlwaysVolumes {
		spec.Volume = true
		spec.LeaveFree = m.DiskFloor
	}
	return spec
}

// Spec returns how a project's sandboxes are launched when a call sets no limits and no isolation.
func (p *Provisioner) Spec(ctx context.Context, project string) (runtime.Spec, error) {
	policy, err := p.Projects.Policy(ctx, project)
	if err != nil {
		return runtime.Spec{}, err
	}
	standard, _ := p.Bounds(policy.Limits)
	spec := p.SpecFor(policy.Slot, standard)
	spec.Isolation = policy.Defaults.Isolation.AtLeast(policy.Limits.MinIsolation)
	return spec, nil
}
