package server

import (
	"fmt"
	"io"
	"strings"
)

var metricHelp = map[string]string{
	"sublet_call_duration_seconds":     "How long calls took, with what they waited for.",
	"sublet_refusals_total":            "Calls that ended in an error.",
	"sublet_forwarded_calls_total":     "Calls that went on to another node.",
	"sublet_pool_takes_total":          "Sandboxes that came from a spare (hit) or had to be launched (miss).",
	"sublet_pool_spares":               "Spares that are ready.",
	"sublet_short_of_room":             "1 while the machine is below a floor of free memory or disk.",
	"sublet_database_up":               "1 if the database answers.",
	"sublet_sandboxes":                 "Live sandboxes.",
	"sublet_sandboxes_waiting":         "Calls that wait for room for a sandbox.",
	"sublet_jobs_running":              "Jobs that run.",
	"sublet_jobs_queued":               "Jobs that wait.",
	"sublet_sandbox_memory_bytes":      "Memory that live rented sandboxes use.",
	"sublet_sandbox_disk_bytes":        "Disk that live rented sandboxes use.",
	"sublet_sandbox_cpu_seconds_total": "Processor time of rented sandboxes.",
}

// writeWithHelp fills in a page's HELP lines, for which the library takes no text.
func writeWithHelp(w io.Writer, page string) {
	for line := range strings.Lines(page) {
		if name, isHelp := strings.CutPrefix(strings.TrimSpace(line), "# HELP "); isHelp {
			line = fmt.Sprintln("# HELP", name, metricHelp[name])
		}
		fmt.Fprint(w, line)
	}
}
