package lease

import (
	"context"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// listedSamples is how much of its history each sandbox of a list comes with.
const listedSamples = 24

// InspectAll returns a project's sandboxes, with their newest samples.
func (s *Service) InspectAll(ctx context.Context, r api.InspectSandboxesRequest) (api.List[api.Inspection], error) {
	list, err := s.List(ctx, r.ProjectID, r.ListSandboxesRequest)
	return store.Show(list, func(sandbox api.Sandbox) api.Inspection {
		shown := api.Inspection{Sandbox: sandbox, Samples: []api.Sample{}}
		// A stalled guest can hold its lock for seconds, and must not hold up the list.
		if l := s.live.Get(sandbox.SandboxID); l != nil && l.mu.TryLock() {
			defer l.mu.Unlock()
			l.addUsage(&shown, listedSamples, sampleInterval)
		}
		return shown
	}), err
}

// Inspect returns a sandbox, live or ended, with all its samples.
func (s *Service) Inspect(ctx context.Context, at api.InProjectSandbox) (api.Inspection, error) {
	h, err := s.peek(ctx, at.ProjectID, at.SandboxID)
	if err != nil {
		return api.Inspection{}, err
	}
	shown := api.Inspection{Sandbox: s.show(h.record), Samples: []api.Sample{}}
	if l := h.lease; l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.addUsage(&shown, maxSamples, time.Second)
	}
	return shown, nil
}

// addUsage adds up to count samples, of which the newest is at most of the given age. The caller holds mu.
func (l *lease) addUsage(shown *api.Inspection, count int, age time.Duration) {
	if !isLive(l.Record()) {
		return
	}
	if time.Since(l.history.takenAt) >= age {
		l.sample()
	}
	samples := l.history.samples
	shown.Samples = slices.Clone(samples[max(len(samples)-count, 0):])
	shown.Usage = samples[len(samples)-1].Usage
}

// InspectProcesses is [Service.ListProcesses] without renewing the lease.
func (s *Service) InspectProcesses(ctx context.Context, r api.InspectProcessesRequest) (api.List[api.Process], error) {
	h, err := s.peek(ctx, r.ProjectID, r.SandboxID)
	if err != nil {
		return api.List[api.Process]{}, err
	}
	return s.processesOf(ctx, h, r.ListProcessesRequest)
}

// InspectOutput reads a process's output. The lease can run out while it waits.
func (s *Service) InspectOutput(ctx context.Context, r api.InspectOutputRequest) (api.Output, error) {
	h, err := s.peek(ctx, r.ProjectID, r.SandboxID)
	if err != nil {
		return api.Output{}, err
	}
	_, p, err := s.findProcess(ctx, h, r.ProcessID)
	if err != nil {
		return api.Output{}, err
	}
	return p.Output(ctx, r.OutputQuery)
}
