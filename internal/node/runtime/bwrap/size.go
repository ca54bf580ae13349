package bwrap

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

// A sizer decides what part of the machine each sandbox is shown.
type sizer struct {
	memoryBytes int64
	processors  []int // those that the server may run on
	shown       atomic.Uint64
}

func newSizer() (*sizer, error) {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return nil, fmt.Errorf("sysinfo: %w", err)
	}
	s := &sizer{memoryBytes: int64(machine.Totalram) * int64(machine.Unit)}
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // with more processors than a set holds, sandboxes see them all
	for number := 0; len(s.processors) < allowed.Count(); number++ {
		if allowed.IsSet(number) {
			s.processors = append(s.processors, number)
		}
	}
	return s, nil
}

func (s *sizer) sizeOf(spec runtime.Spec) rootfs.Size {
	return rootfs.Size{
		Size: guestapi.Size{
			MemoryBytes: min(cmp.Or(int64(spec.MemoryMB)<<20, s.memoryBytes), s.memoryBytes),
			Processors:  s.nextProcessors(spec.CPUCount),
		},
		CPUs:      cmp.Or(spec.CPUCount, len(s.processors)),
		Processes: spec.MaxProcesses,
	}
}

// nextProcessors returns nil for all of them. A sandbox is not pinned to those that it is shown,
// but its programs may pin themselves, so sandboxes get them in turn.
func (s *sizer) nextProcessors(count int) []int {
	if count == 0 || count >= len(s.processors) {
		return nil
	}
	first := s.shown.Add(uint64(count)) - uint64(count)
	chosen := make([]int, count)
	for n := range chosen {
		chosen[n] = s.processors[(first+uint64(n))%uint64(len(s.processors))]
	}
	slices.Sort(chosen)
	return chosen
}
