package guest

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// errTunnelled ends a call whose connection has become a tunnel, and so can carry no reply.
var errTunnelled = errors.New("the tunnel has ended")

// tunnel joins a call's connection to a port of the sandbox's loopback.
func tunnel(conn *guestapi.Conn, port uint16) error {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		dialled, _ := dialer.Dial("tcp", netip.AddrPortFrom(address, port).String())
		if program, ok := dialled.(*net.TCPConn); ok {
			_ = conn.Send(guestapi.Reply{}) // if the server has left, the copy ends at once
			duplex.Join(conn.Stream(), program)
			return errTunnelled
		}
	}
	return api.Errorf(api.Unavailable,
		"nothing in the sandbox takes connections on port %d; start the program, and wait until it listens", port)
}
