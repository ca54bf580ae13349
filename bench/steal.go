package main

import (
	"os"
	"strconv"
	"strings"
)

// processorTime is what the machine's processors have spent, in ticks.
type processorTime struct{ all, stolen float64 }

func readProcessorTime() (t processorTime) {
	const stealColumn = 8
	stat, _ := os.ReadFile("/proc/stat")
	line, _, _ := strings.Cut(string(stat), "\n")
	for column, field := range strings.Fields(line) {
		ticks, _ := strconv.ParseFloat(field, 64)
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
