package cgroup

import (
	"iter"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/procfs"
)

// spareProcesses lowers a limit, so that a quarter stays free of what g and each cgroup
// above it allow. The server counts against those too, and dies if it is refused a thread.
func (g Group) spareProcesses(limit int) int {
	for _, most := range g.limitsUpward(pids, "pids.max") {
		if limit == 0 || int(most*3/4) < limit {
			limit = int(most * 3 / 4)
		}
	}
	return limit
}

// OwnMemory returns how much of the machine's memory this process's cgroup may use. Sandboxes
// must stay below that: when a container reaches its limit, Kubernetes has all of it killed.
func OwnMemory(machine int64) int64 {
	own, _ := ownGroup() // without one there is no limit
	return own.memoryCeiling(machine)
}

// memoryCeiling lowers a limit to that of g and of each cgroup above it.
func (g Group) memoryCeiling(limit int64) int64 {
	for _, most := range g.limitsUpward(memory, g.files().memoryMax) {
		limit = min(limit, most)
	}
	return limit
}

// MemoryLeft returns how much more memory the tree and the cgroups above it allow, if any has a limit.
func (t *Tree) MemoryLeft() (left int64, limited bool) {
	for above, limit := range t.root.limitsUpward(memory, t.root.files().memoryMax) {
		if used, _ := above.memoryInUse(); !limited || limit-used < left {
			left = limit - used
			limited = true
		}
	}
	return left, limited
}

// From unlimited on, a number is how v1 says that there is no limit.
const unlimited = 1 << 62

// limitsUpward yields g and each cgroup above it that has a limit in a file, with that limit.
func (g Group) limitsUpward(controller, file string) iter.Seq2[Group, int64] {
	return func(yield func(Group, int64) bool) {
		for folder := g.Folders[controller]; folder != ""; folder = filepath.Dir(folder) {
			content, err := os.ReadFile(filepath.Join(folder, file))
			if err != nil {
				return
			}
			above := Group{Unified: g.Unified, Folders: map[string]string{controller: folder}}
			if most, found := procfs.Counter(content, ""); found && most < unlimited && !yield(above, most) {
				return
			}
		}
	}
}
