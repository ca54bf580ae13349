package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/procfs"
)

// processorTime is what the machine's processors have spent, in ticks.
type processorTime struct{ all, idle, stolen float64 }

func readProcessorTime() (t processorTime) {
	const idleColumn, waitColumn, stealColumn = 4, 5, 8
	stat, _ := os.ReadFile("/proc/stat")
	line, _, _ := strings.Cut(string(stat), "\n")
	for column, field := range strings.Fields(line) {
		ticks, _ := strconv.ParseFloat(field, 64)
		if column == idleColumn || column == waitColumn {
			t.idle += ticks
		}
		if column <= stealColumn {
			t.all, t.stolen = t.all+ticks, ticks
		}
	}
	return t
}

// stolenSince returns the percentage of time that a hypervisor gave to other machines.
// Each hand-over between processes then waits, so Sublet suffers more from it than its floors do.
func stolenSince(before processorTime) float64 {
	now := readProcessorTime()
	return 100 * (now.stolen - before.stolen) / max(now.all-before.all, 1)
}

// counterIn returns the number after a key in a file of /proc.
func counterIn(file, key string) int64 {
	content, _ := os.ReadFile(file)
	number, _ := procfs.Counter(bytes.ReplaceAll(content, []byte("\t"), []byte(" ")), key)
	return number
}

// processorTimeOfFamily returns what the live threads of a process and of its descendants have used.
func processorTimeOfFamily(pid int) (used time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		var own time.Duration
		stat, _ := os.ReadFile(thread + "/schedstat")
		_, _ = fmt.Sscan(string(stat), &own) // one that has just ended counts for nothing
		used += own
		children, _ := os.ReadFile(thread + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			used += processorTimeOfFamily(pid)
		}
	}
	return used
}
