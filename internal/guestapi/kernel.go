package guestapi

// OwnKernel is the environment of a guest that runs on gVisor. Its [ListenerFD] is then one end of a bridge.
const OwnKernel = "SUBLET_KERNEL=gvisor"

// PrctlLimitMemory is an option of prctl that Sublet adds to gVisor, which has no limit on memory of its own.
// Only the guest may use it, with the address of a [MemoryWatch].
//
// The call kills the largest process whenever the sandbox uses more memory than the kernel shows.
// It returns when no process but the guest is left.
const PrctlLimitMemory = 0x5375626c

// PrctlWriteFreezer is another, with the arguments of write. The guest sets its cgroup's freezer with it.
const PrctlWriteFreezer = PrctlLimitMemory + 1

// A MemoryWatch is what the kernel has seen during calls of [PrctlLimitMemory].
type MemoryWatch struct {
	// Kills is raised before each kill.
	Kills     int64
	PeakBytes int64
}

// A Rebind gives a restored guest the log of a command again, and the results file of a cell.
type Rebind struct {
	// ID is the command's in the image, and NewID what it is from now on.
	ID    string `json:"id"`
	NewID string `json:"new_id"`
}

// A Resume lets a restored guest write its logs again. Its processes then follow its lease.
type Resume struct {
	// Copy says that others may go on from the same image, with the same random numbers.
	Copy bool `json:"copy,omitempty"`
}
