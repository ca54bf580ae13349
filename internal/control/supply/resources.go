package supply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/jail"
)

// ceilingFactor is how many times the server's default a call may ask for, where its project has no ceiling.
const ceilingFactor = 4

// Enforced returns the limits that hold on this server.
func (s *Supply) Enforced() []api.Limit {
	enforced := []api.Limit{api.LimitDisk, api.LimitMemory, api.LimitProcesses}
	if s.Cgroups.LimitsCPU() {
		enforced = append(enforced, api.LimitCPU)
	}
	slices.Sort(enforced)
	return enforced
}

// Bounds returns what a project's sandboxes get when a call is silent, and the most that one may ask for.
func (s *Supply) Bounds(l api.Limits) (standard, most api.Resources) {
	bound := func(server int, ceiling *int) (standard, most int) {
		most = *cmp.Or(ceiling, new(ceilingFactor*server))
		return min(server, most), most
	}
	standard.CPUCount, most.CPUCount = bound(s.Standard.CPUCount, l.MaxCPUCount)
	standard.MemoryMB, most.MemoryMB = bound(s.Standard.MemoryMB, l.MaxMemoryMB)
	standard.DiskMB, most.DiskMB = bound(s.Standard.DiskMB, l.MaxDiskMB)
	standard.MaxProcesses, most.MaxProcesses = bound(s.Standard.MaxProcesses, l.MaxProcesses)
	return standard, most
}

// CheckCeilings refuses a new ceiling that would not hold. One that is stored already may stay,
// so that it keeps nobody from changing the others.
func (s *Supply) CheckCeilings(stored, wanted api.Limits) error {
	ceiling := wanted.MaxCPUCount
	if ceiling == nil || s.Cgroups.LimitsCPU() || stored.MaxCPUCount != nil && *stored.MaxCPUCount == *ceiling {
		return nil
	}
	return api.Errorf(api.Unsupported,
		`this server has no cgroup to enforce max_cpu_count; leave it out. "sublet doctor" says how to change that`)
}

// Resources completes what a call asks for, or refuses it.
func (s *Supply) Resources(ctx context.Context, project string, asked api.Resources) (api.Resources, error) {
	policy, err := s.Projects.Policy(ctx, project)
	if err != nil {
		return asked, err
	}
	standard, most := s.Bounds(policy.Limits)
	settle := func(limit api.Limit, value *int, standard, most int) error {
		switch {
		case *value == 0:
			*value = standard
		case !slices.Contains(s.Enforced(), limit):
			return api.Errorf(api.Unsupported, `this server cannot enforce %s; leave it out. "sublet doctor" tells the operator how to change that`, limit)
		case *value > most:
			flag := strings.ReplaceAll(strings.TrimPrefix(string(limit), "max_"), "_", "-")
			return api.Errorf(api.QuotaExceeded, "%s may be at most %d in this project. An operator can raise that with: sublet project limits %s --max-%s N", limit, most, project, flag)
		}
		return nil
	}
	err = cmp.Or(
		settle(api.LimitCPU, &asked.CPUCount, standard.CPUCount, most.CPUCount),
		settle(api.LimitMemory, &asked.MemoryMB, standard.MemoryMB, most.MemoryMB),
		settle(api.LimitDisk, &asked.DiskMB, standard.DiskMB, most.DiskMB),
		settle(api.LimitProcesses, &asked.MaxProcesses, standard.MaxProcesses, most.MaxProcesses))
	return asked, err
}

// WorkspaceMB returns the limit of each of a project's workspaces.
func (s *Supply) WorkspaceMB(project string) int {
	if policy, err := s.Projects.Policy(context.Background(), project); err == nil && policy.Limits.MaxWorkspaceMB != nil {
		return *policy.Limits.MaxWorkspaceMB
	}
	return s.StandardWorkspaceMB
}

// Watch has a sandbox's own files measured.
func (s *Supply) Watch(j *jail.Jail, r api.Resources) {
	limit := func() int64 { return int64(r.DiskMB) << 20 }
	s.Monitor.Watch(j, capacity.Area{Folder: j.Path(""), Inside: "/", Limit: api.LimitDisk, Bytes: limit, Hard: j.HasVolume()})
}

// Usage returns what a live sandbox uses.
func (s *Supply) Usage(j *jail.Jail) api.Usage {
	if !j.HasVolume() {
		s.Monitor.Refresh(j.Path(""))
	}
	usage := s.KnownUsage(j)
	if usage.MemoryBytes == nil {
		if measured := j.MeasuredMemory(); measured != nil {
			usage.MemoryBytes, usage.PeakMemoryBytes = &measured.Bytes, &measured.Peak
		}
	}
	return usage
}

// KnownUsage is [Supply.Usage] without a new measurement: it walks no folder and asks no guest.
func (s *Supply) KnownUsage(j *jail.Jail) api.Usage {
	usage := j.Usage()
	if !j.HasVolume() {
		usage.DiskBytes = s.Monitor.Used(j.Path(""))
	}
	return usage
}
