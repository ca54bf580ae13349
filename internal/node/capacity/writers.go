package capacity

import (
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"
)

// haltWriters ends the commands of the sandboxes that write on while the disk is all but full and
// still filling. It goes by the kernel's counts, which have what no walk finds: logs, and hidden files.
func (m *Monitor) haltWriters(critical, filling bool) {
	if !critical {
		m.written = nil
	}
	if !critical || !filling {
		return
	}
	m.mu.Lock()
	sandboxes := slices.Collect(maps.Keys(m.bySandbox))
	m.mu.Unlock()
	before := m.written
	m.written = map[Sandbox]int64{}
	for _, s := range sandboxes {
		now := s.Written()
		switch since, known := before[s]; {
		case known && now > since+slack:
			go s.Halt(api.LimitHostDisk)
		case known:
			now = since
		}
		m.written[s] = now
	}
}
