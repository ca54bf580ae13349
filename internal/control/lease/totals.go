package lease

import "github.com/sublet-sh/sublet/api"

// A Total is what a project's live sandboxes hold, and the processor time of all that it has had on this server.
type Total struct {
	MemoryBytes, DiskBytes int64
	CPUSeconds             float64
}

// UsageByProject returns each project's total. Its processor time never falls.
func (s *Service) UsageByProject() map[string]Total {
	totals := map[string]Total{}
	for _, l := range s.live.All() {
		if !l.sandbox().Alive() {
			continue
		}
		usage := l.sandbox().KnownUsage()
		s.charge(l, usage)
		t := totals[l.project]
		t.MemoryBytes += orZero(usage.MemoryBytes)
		t.DiskBytes += orZero(usage.DiskBytes)
		totals[l.project] = t
	}
	s.cpuMu.Lock()
	defer s.cpuMu.Unlock()
	for project, seconds := range s.cpuSeconds {
		t := totals[project]
		t.CPUSeconds = seconds
		totals[project] = t
	}
	return totals
}

// charge adds to a project's processor time what one of its sandboxes has used since the last time.
func (s *Service) charge(l *lease, usage api.Usage) {
	s.cpuMu.Lock()
	defer s.cpuMu.Unlock()
	if s.cpuSeconds == nil {
		s.cpuSeconds = map[string]float64{}
	}
	more := max(orZero(usage.CPUSeconds)-l.charged, 0)
	s.cpuSeconds[l.project] += more
	l.charged += more
}

// chargeLast is [Service.charge] for a guest that is about to end. The next one counts from nothing.
func (s *Service) chargeLast(l *lease, usage api.Usage) {
	s.charge(l, usage)
	s.cpuMu.Lock()
	defer s.cpuMu.Unlock()
	l.charged = 0
}

func orZero[T any](figure *T) (value T) {
	if figure != nil {
		value = *figure
	}
	return value
}
