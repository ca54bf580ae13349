package capacity

import (
	"errors"
	"io"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Writing says that a call, and no command, is changing a sandbox's files until done is called.
// If that takes an area past its limit, later writes are refused, but no command is killed for it.
func (m *Monitor) Writing(s Sandbox) (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gauges := slices.Clone(m.bySandbox[s])
	for _, g := range gauges {
		g.writes++
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, g := range gauges {
			g.writes--
			g.written = true
		}
	}
}

// Guard returns the body of an upload to a path in a sandbox, which fails once there is no room.
// Close it when the files are in place. The sandbox is nil for an upload to the server itself.
//
// What an upload replaces is not known until its end, so it may be as large as the whole limit.
func (m *Monitor) Guard(s Sandbox, to string, body io.Reader) io.ReadCloser {
	return &upload{monitor: m, sandbox: s, body: body, gauge: m.gaugeAt(s, to)}
}

type upload struct {
	monitor *Monitor
	sandbox Sandbox
	body    io.Reader
	gauge   *gauge // nil unless it goes to a measured area

	read int64
	done func() // set once the body has ended, and the guest puts the files in place
}

func (u *upload) Read(p []byte) (int, error) {
	if err := u.monitor.AdmitWrite(u.sandbox); err != nil {
		return 0, err
	}
	n, err := u.body.Read(p)
	if refusal := u.count(int64(n)); refusal != nil {
		return 0, refusal
	}
	if errors.Is(err, io.EOF) && u.done == nil {
		u.done = u.monitor.Writing(u.sandbox)
	}
	return n, err
}

// count adds bytes that wait in files with no name, where no walk finds them.
func (u *upload) count(bytes int64) error {
	g := u.gauge
	if g == nil {
		return nil
	}
	u.read += bytes
	arriving := g.arriving.Add(bytes)
	limit := g.Bytes()
	switch {
	case u.read > limit:
		return api.Errorf(api.QuotaExceeded, "%s: the upload is more than the %s of %d, so nothing was written",
			guestapi.DiskFull, g.Limit, limit>>20)
	case arriving > 2*limit: // which leaves room for the retry of one that has stalled
		return &api.Error{
			Code:       api.QuotaExceeded,
			RetryAfter: 1,
			Message: "the uploads in progress hold twice the " + string(g.Limit) + "; " +
				"try again when some have ended",
		}
	}
	return nil
}

func (u *upload) Close() error {
	if u.gauge != nil {
		u.gauge.arriving.Add(-u.read)
	}
	if u.done != nil {
		u.done()
	}
	return nil
}
