package guestapi

// A Role says what a file of a cgroup is to the guest.
type Role string

// The roles.
const (
	// RoleJoin is a file by which the thread that forks commands joins their cgroup.
	RoleJoin Role = "join"
	// These are the files that freeze the commands, on cgroup v1 and on v2.
	RoleFreezerState Role = "freezer_state"
	RoleFreeze       Role = "freeze"
	// These count the times that a limit was reached.
	RoleMemoryEvents  Role = "memory_events"
	RoleProcessEvents Role = "process_events"
	// These have the memory in use, and how much of that is cached files. They need version 5.
	RoleMemoryUsage Role = "memory_usage"
	RoleMemoryStat  Role = "memory_stat"
	// These are no cgroup's. The guest writes them, and commands read them as
	// /proc/meminfo and /sys/fs/cgroup/memory.current. They need version 5.
	RoleMemoryInfo  Role = "memory_info"
	RoleMemoryShown Role = "memory_shown"
)

// Limits tell a new guest how its commands are confined.
type Limits struct {
	// Roles are those of the request's Files, in order.
	Roles []Role `json:"roles,omitempty"`
	// Processes and MemoryBytes, if set, are limits that no cgroup enforces, so the guest must.
	Processes   int   `json:"processes,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	// Volume says that /tmp is on a file system of the sandbox's own, whose size is its limit.
	Volume bool `json:"volume,omitempty"`
	// Size needs version 5.
	Size Size `json:"size,omitzero"`
}

// A Size is what commands are told when they ask the kernel how large the machine is.
type Size struct {
	MemoryBytes int64 `json:"memory_bytes"`
	// Processors are sorted numbers of the machine's, or nil for all of them.
	Processors []int `json:"processors,omitempty"`
}

// MemoryUse is what a guest has measured.
type MemoryUse struct {
	Bytes int64 `json:"bytes"`
	Peak  int64 `json:"peak"`
	// Processes is set where the host cannot count them. It needs version 6.
	Processes *int64 `json:"processes,omitempty"`
}

// FreezerWord returns what to write to a freezer's file in order to freeze or to thaw.
func FreezerWord(role Role, frozen bool) string {
	switch {
	case role == RoleFreeze && frozen:
		return "1"
	case role == RoleFreeze:
		return "0"
	case frozen:
		return "FROZEN"
	}
	return "THAWED"
}
