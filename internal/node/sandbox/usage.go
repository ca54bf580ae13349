package sandbox

import (
	"cmp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// Usage returns what the sandbox uses now.
func (s *Sandbox) Usage() api.Usage {
	if !s.Features().Volume {
		s.manager.Monitor.Refresh(s.folder)
	}
	usage := s.KnownUsage()
	// The cgroup of a sandbox with a kernel of its own counts that too, and cannot tell its processes.
	if usage.MemoryBytes != nil && !s.Features().Memory {
		return usage
	}
	if measured := s.Guest.Memory(); measured != nil {
		usage.MemoryBytes = &measured.Bytes
		usage.PeakMemoryBytes = &measured.Peak
		usage.Processes = cmp.Or(measured.Processes, usage.Processes)
	}
	return usage
}

// KnownUsage is [Sandbox.Usage] without a new measurement: it walks no folder and asks no guest.
func (s *Sandbox) KnownUsage() api.Usage {
	usage := s.instance.Usage()
	if !s.Features().Volume {
		usage.DiskBytes = s.manager.Monitor.Used(s.folder)
	}
	return usage
}

// Measure returns what the sandbox's folder takes of the host's disk now. That is all of a volume.
func (s *Sandbox) Measure() int64 {
	bytes, _ := disk.Measure(s.folder) // of folders that are nested too deeply, it has the part that it has seen
	return bytes
}

// Written implements [capacity.Sandbox].
func (s *Sandbox) Written() int64 { return s.instance.Written() }

// Unlinked implements [capacity.Sandbox].
func (s *Sandbox) Unlinked(below string, except []string) map[uint64]int64 {
	return s.instance.Unlinked(below, except)
}

// CheckRoomToRun refuses a new command where the sandbox's files have kept growing past their limit.
func (s *Sandbox) CheckRoomToRun() error { return s.manager.Monitor.Admit(s) }
