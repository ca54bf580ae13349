package capacity

import (
	"io"
	"path"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/jail"
)

// Guard returns the body of an upload to a path in a jail, which fails once there is no room.
// So the upload is refused, where a measurement would have the jail's commands killed for it.
// The jail is nil for an upload to the server itself.
func (m *Monitor) Guard(j *jail.Jail, to string, body io.Reader) io.Reader {
	return &upload{monitor: m, jail: j, to: to, body: body}
}

type upload struct {
	monitor *Monitor
	jail    *jail.Jail
	to      string
	body    io.Reader

	read int64
	// Once it is large enough to matter, area is the measured one that it goes to, if any, and room what that has left.
	area *Area
	room int64
}

func (u *upload) Read(p []byte) (int, error) {
	if err := u.monitor.AdmitWrite(u.jail); err != nil {
		return 0, err
	}
	n, err := u.body.Read(p)
	if u.read <= slack && u.read+int64(n) > slack {
		u.area, u.room = u.monitor.roomAt(u.jail, u.to)
	}
	u.read += int64(n)
	if u.area != nil && u.read > u.room {
		return 0, api.Errorf(api.QuotaExceeded, "%s: the upload is more than the %d MiB that are left of the %s of %d, so nothing was written; delete files first",
			wire.DiskFull, u.room>>20, u.area.Limit, u.area.Bytes()>>20)
	}
	return n, err
}

// roomAt returns the measured area that holds a path of a jail, and the bytes that it has left. It follows no link.
func (m *Monitor) roomAt(j *jail.Jail, name string) (*Area, int64) {
	if inHome := strings.HasPrefix(name+"/", "~/"); !path.IsAbs(name) && !inHome {
		name = path.Join(wire.WorkDir, name)
	}
	name = path.Join("/", name) + "/"
	m.mu.Lock()
	defer m.mu.Unlock()
	var innermost *gauge
	for _, g := range m.byJail[j] {
		if strings.HasPrefix(name, g.Inside) && (innermost == nil || len(g.Inside) > len(innermost.Inside)) {
			innermost = g
		}
	}
	if innermost == nil || innermost.Hard {
		return nil, 0
	}
	m.refresh(innermost)
	return &innermost.Area, max(innermost.Bytes()-innermost.used, 0)
}
