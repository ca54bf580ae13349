package lease

import (
	"context"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/store"
)

// SetPorts changes the port settings that the caller gave, by their names in the API.
func (s *Service) SetPorts(
	ctx context.Context, project string, r api.SetPortsRequest, gave func(string) bool,
) (api.Sandbox, error) {
	if strings.ContainsFunc(r.Host, func(c rune) bool { return c <= ' ' || c > '~' || c == '/' }) {
		return api.Sandbox{}, api.Errorf(api.InvalidArgument,
			"host must be a name with an optional port, such as localhost:${PORT}")
	}
	for _, text := range r.HTTPSPorts {
		if port, err := strconv.ParseUint(text, 10, 16); err != nil || text[0] == '0' || port == 0 {
			return api.Sandbox{}, api.Errorf(api.InvalidArgument, "https_ports must be numbers from 1 to 65535")
		}
	}
	return s.change(ctx, project, r.SandboxID, func(l *lease, record store.Sandbox) error {
		if r.Clear || gave("private") {
			record.Ports.Private = r.Private
		}
		if r.Clear || gave("host") {
			record.Ports.Host = r.Host
		}
		if r.Clear || gave("https_ports") {
			record.Ports.HTTPSPorts = append([]string(nil), r.HTTPSPorts...)
		}
		return l.save(record)
	})
}

// Visit readies a sandbox for a visitor, and refuses one that is paused and does not resume by itself.
// One that sleeps stays awake until leave is called.
func (s *Service) Visit(id string) (leave func(), err error) {
	l := s.live.Get(id)
	if l == nil {
		return nil, guestclient.ErrGone
	}
	leave = func() {}
	if l.Record().Sleeps {
		l.countCalls(+1)
		leave = func() { l.countCalls(-1) }
	}
	if _, err := l.awake(); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// Dial connects to a port for a visitor from the web.
func (s *Service) Dial(ctx context.Context, at api.InPort) (guestclient.Tunnel, error) {
	l := s.live.Get(at.SandboxID)
	if l == nil {
		return nil, guestclient.ErrGone
	}
	return l.sandbox().Guest.Dial(ctx, uint16(at.Port))
}
