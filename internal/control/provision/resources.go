package provision

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// ceilingFactor is how many times the server's default a call may ask for, where its project has no ceiling.
const ceilingFactor = 4

// Bounds returns what a project's sandboxes get when a call sets no limits, and the most that one may ask for.
func (p *Provisioner) Bounds(l api.Limits) (standard, most api.Resources) {
	bound := func(server int, ceiling *int) (standard, most int) {
		most = *cmp.Or(ceiling, new(ceilingFactor*server))
		return min(server, most), most
	}
	standard.CPUCount, most.CPUCount = bound(p.Standard.CPUCount, l.MaxCPUCount)
	standard.MemoryMB, most.MemoryMB = bound(p.Standard.MemoryMB, l.MaxMemoryMB)
	standard.DiskMB, most.DiskMB = bound(p.Standard.DiskMB, l.MaxDiskMB)
	standard.MaxProcesses, most.MaxProcesses = bound(p.Standard.MaxProcesses, l.MaxProcesses)
	return standard, most
}

// CheckCeilings refuses a new ceiling that would not hold. One that is stored already may stay,
// so that it keeps nobody from changing the others.
func (p *Provisioner) CheckCeilings(stored, wanted api.Limits) error {
	ceiling := wanted.MaxCPUCount
	if ceiling == nil || p.LimitsCPU || stored.MaxCPUCount != nil && *stored.MaxCPUCount == *ceiling {
		return nil
	}
	return api.Errorf(api.Unsupported,
		`this server has no cgroup to enforce max_cpu_count; leave it out. "sublet doctor" says how to change that`)
}

// Resources completes what a call asks for, or refuses it.
func (p *Provisioner) Resources(ctx context.Context, project string, asked api.Resources) (api.Resources, error) {
	policy, err := p.Projects.Policy(ctx, project)
	if err != nil {
		return asked, err
	}
	standard, most := p.Bounds(policy.Limits)
	for _, r := range []resource{
		{api.LimitCPU, &asked.CPUCount, standard.CPUCount, most.CPUCount},
		{api.LimitMemory, &asked.MemoryMB, standard.MemoryMB, most.MemoryMB},
		{api.LimitDisk, &asked.DiskMB, standard.DiskMB, most.DiskMB},
		{api.LimitProcesses, &asked.MaxProcesses, standard.MaxProcesses, most.MaxProcesses},
	} {
		if err := p.settle(project, r); err != nil {
			return asked, err
		}
	}
	return asked, nil
}

// A resource is one limit of a call: what the call has asked for, its default and its ceiling.
type resource struct {
	limit          api.Limit
	asked          *int
	standard, most int
}

func (p *Provisioner) settle(project string, r resource) error {
	switch {
	case *r.asked == 0:
		*r.asked = r.standard
	case !slices.Contains(p.Enforced(), r.limit):
		return api.Errorf(api.Unsupported,
			`this server cannot enforce %s; leave it out. "sublet doctor" tells the operator how to change that`,
			r.limit)
	case *r.asked > r.most:
		flag := strings.ReplaceAll(strings.TrimPrefix(string(r.limit), "max_"), "_", "-")
		return api.Errorf(api.QuotaExceeded, "%s may be at most %d in this project. "+
			"An operator can raise that with: sublet project limits %s --max-%s N", r.limit, r.most, project, flag)
	}
	return nil
}

// WorkspaceMB returns the limit of each of a project's workspaces.
func (p *Provisioner) WorkspaceMB(project string) int {
	policy, err := p.Projects.Policy(context.Background(), project)
	if err == nil && policy.Limits.MaxWorkspaceMB != nil {
		return *policy.Limits.MaxWorkspaceMB
	}
	return p.StandardWorkspaceMB
}
