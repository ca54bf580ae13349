package lease

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	sampleInterval = 5 * time.Second
	maxSamples     = 720
	// restAfter is how long after its last call a sandbox with no command is still sampled. Thousands may be idle.
	restAfter = time.Minute
)

// A history is a sandbox's newest samples. Only memory has it.
type history struct {
	samples []api.Sample
	takenAt time.Time // of the newest, exactly
}

// Sample takes samples of the sandboxes that are in use, until ctx ends.
func (s *Service) Sample(ctx context.Context) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		for _, l := range s.live.All() {
			// A stalled guest can hold a lock for seconds, and must not cost the others their samples.
			if l.mu.TryLock() {
				if l.Record().State == api.StateRunning &&
					(l.processes.count() > 0 || time.Since(l.calledAt) < restAfter) {
					l.sample()
					l.countKept()
				}
				l.mu.Unlock()
			}
		}
	}
}

// sample adds one, unless this second has one. The caller holds mu.
func (l *lease) sample() {
	h := &l.history
	now := store.Now()
	since := l.Record().CreatedAt
	usedBefore := 0.0
	if len(h.samples) > 0 {
		last := h.samples[len(h.samples)-1]
		since = h.takenAt
		if last.Time.Equal(now.Truncate(time.Second)) {
			return
		}
		if last.CPUSeconds != nil {
			usedBefore = *last.CPUSeconds
		}
	}
	sample := api.Sample{Time: now.Truncate(time.Second), Usage: l.sandbox().KnownUsage()}
	if sample.CPUSeconds != nil {
		cpus := float64(max(l.Record().Resources.CPUCount, 1))
		share := (*sample.CPUSeconds - usedBefore) / max(now.Sub(since).Seconds(), 0.001) / cpus
		sample.CPUPercent = math.Round(10000*min(max(share, 0), 1)) / 100
	}
	h.samples = append(h.samples[max(len(h.samples)-maxSamples+1, 0):], sample)
	h.takenAt = now
}

// History returns what a sandbox has used lately, up to a sample that is taken now.
func (s *Service) History(ctx context.Context, project string, r api.UsageHistoryRequest) (api.UsageHistory, error) {
	h, err := s.acquire(ctx, project, r.SandboxID)
	if err != nil {
		return api.UsageHistory{}, err
	}
	defer h.release()
	if err := h.checkNotEnded(); err != nil {
		return api.UsageHistory{}, err
	}
	h.lease.sandbox().Usage() // which brings what is known up to date
	h.lease.mu.Lock()
	defer h.lease.mu.Unlock()
	h.lease.sample()
	outside := func(s api.Sample) bool { return s.Time.Before(r.Since) || !r.Until.IsZero() && s.Time.After(r.Until) }
	samples := slices.DeleteFunc(slices.Clone(h.lease.history.samples), outside)
	return api.UsageHistory{Resources: h.record.Resources, Samples: samples}, nil
}
