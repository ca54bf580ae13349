package sentry

import (
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/ipc"
)

// freeIdleSegments is for a sandbox that has run out of memory. System V shared memory outlives its processes,
// and could keep every command from starting.
func freeIdleSegments(guest *kernel.Task) {
	// gVisor cannot list segments. It numbers them in order, and allows a sixteenth as many at once.
	const lookBack = 1 << 16
	root, segments := guest.Kernel().SupervisorContext(), guest.IPCNamespace().ShmRegistry()
	last := ipc.ID(segments.ShmInfo().UsedIDs)
	for id := last; id >= 0 && last-id < lookBack; id-- {
		segment := segments.FindByID(id)
		if segment == nil {
			continue
		}
		if stat, err := segment.IPCStat(root); err == nil && stat.ShmNattach == 0 {
			_ = segment.MarkDestroyed(root) // which root may do
		}
		segment.DecRef(root)
	}
}
