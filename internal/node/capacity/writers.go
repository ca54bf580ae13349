package capacity

import (
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/jail"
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
	jails := slices.Collect(maps.Keys(m.byJail))
	m.mu.Unlock()
	before := m.written
	m.written = map[*jail.Jail]int64{}
	for _, j := range jails {
		now := j.Written()
		switch since, known := before[j]; {
		case known && now > since+slack:
			go halt(j, api.LimitHostDisk)
		case known:
			now = since
		}
		m.written[j] = now
	}
}
