package server

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/job"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// durationBuckets run from a call that starts nothing to the longest wait, in seconds.
var durationBuckets = []float64{.001, .002, .004, .008, .016, .032, .064, .125, .25, .5, 1, 4, 15, 60, 120}

// A meter counts calls, and reads all else when it is asked. It is safe for concurrent use.
type meter struct {
	Store     *store.Store
	Manager   *sandbox.Manager
	Sandboxes *lease.Service
	Jobs      *job.Service

	calls *metrics.Set
}

// Prepare makes the meter ready for calls.
func (m *meter) Prepare() {
	metrics.ExposeMetadata(true)
	m.calls = metrics.NewSet()
}

// Took counts a call.
func (m *meter) Took(operation string, d time.Duration) {
	name := `sublet_call_duration_seconds{operation="` + operation + `"}`
	m.calls.GetOrCreatePrometheusHistogramExt(name, durationBuckets).Update(d.Seconds())
}

// Refused counts a refusal.
func (m *meter) Refused(operation string, code api.Code) {
	m.calls.GetOrCreateCounter(fmt.Sprintf("sublet_refusals_total{operation=%q,code=%q}", operation, code)).Inc()
}

// Forwarded counts a call that goes on to another node.
func (m *meter) Forwarded() { m.calls.GetOrCreateCounter("sublet_forwarded_calls_total").Inc() }

// Write writes every figure.
func (m *meter) Write(ctx context.Context, w io.Writer) {
	now := metrics.NewSet()
	gauge := func(name string, value float64) { now.NewGauge(name, nil).Set(value) }
	flag := map[bool]float64{true: 1}

	spares := m.Manager.PoolStats()
	now.NewCounter(`sublet_pool_takes_total{result="hit"}`).Set(spares.Hits)
	now.NewCounter(`sublet_pool_takes_total{result="miss"}`).Set(spares.Misses)
	gauge("sublet_pool_spares", float64(spares.Ready))
	gauge("sublet_short_of_room", flag[m.Manager.Monitor.Shortage() != nil])

	projects, err := m.Store.AllProjects(ctx)
	gauge("sublet_database_up", flag[err == nil])
	usage := m.Sandboxes.UsageByProject()
	for _, p := range projects {
		of := fmt.Sprintf("{project=%q}", p.ID)
		sandboxes := m.Sandboxes.Slots.Usage(p.ID)
		jobs := m.Jobs.Slots.Usage(p.ID)
		gauge("sublet_sandboxes"+of, float64(sandboxes.Held))
		gauge("sublet_sandboxes_waiting"+of, float64(sandboxes.Waiting))
		gauge("sublet_jobs_running"+of, float64(jobs.Held))
		gauge("sublet_jobs_queued"+of, float64(jobs.Waiting))
		gauge("sublet_sandbox_memory_bytes"+of, float64(usage[p.ID].MemoryBytes))
		gauge("sublet_sandbox_disk_bytes"+of, float64(usage[p.ID].DiskBytes))
		now.NewFloatCounter("sublet_sandbox_cpu_seconds_total" + of).Set(usage[p.ID].CPUSeconds)
	}
	var page strings.Builder
	now.WritePrometheus(&page)
	m.calls.WritePrometheus(&page)
	writeWithHelp(w, page.String())
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
}
