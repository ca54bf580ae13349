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

// family returns a process and its descendants, as folders of /proc.
func family(pid string) []string {
	members := []string{"/proc/" + pid}
	lists, _ := filepath.Glob(members[0] + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			members = append(members, family(child)...)
		}
	}
	return members
}

// processorTimeOfFamily returns what the live threads of a process and of its descendants have used.
func processorTimeOfFamily(pid int) (used time.Duration) {
	for _, member := range family(strconv.Itoa(pid)) {
		threads, _ := filepath.Glob(member + "/task/*/schedstat")
		for _, thread := range threads {
			var own time.Duration
			stat, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(stat), &own) // one that has just ended counts for nothing
			used += own
		}
	}
	return used
}

// memoryOfFamily returns, in KiB, what a process and its descendants have mapped. A shared page counts once.
func memoryOfFamily(pid int) (used int64) {
	for _, member := range family(strconv.Itoa(pid)) {
		used += counterIn(member+"/smaps_rollup", "Pss:")
	}
	return used
}
