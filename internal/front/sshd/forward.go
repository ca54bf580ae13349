package sshd

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/op"
)

// loopback is what the guest dials.
var loopback = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// forwardPort serves one connection of "ssh -L", "-D" or "-W".
func forwardPort(ctx context.Context, call op.Call, c *client, channel ssh.NewChannel) error {
	var to struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
	if ssh.Unmarshal(channel.ExtraData(), &to) != nil || !isLoopback(to.Host) {
		refusal := api.Errorf(api.PermissionDenied,
			"only ports of the sandbox's own loopback are forwarded; name localhost, 127.0.0.1 or ::1")
		return op.RefuseCall(ctx, call, "connect_to_port", refusal)
	}
	stream := &forwarded{NewChannel: channel}
	call.Stream = stream
	at := api.InPort{InSandbox: api.InSandbox{SandboxID: c.ticket.SandboxID}, Port: int(to.Port)}
	if _, err := op.Invoke[struct{}](ctx, call, "connect_to_port", at); !stream.accepted {
		return err
	}
	return nil
}

// isLoopback resolves no name, so the answer cannot change before the dial.
func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // a name gives the zero address
	return strings.EqualFold(host, "localhost") || slices.Contains(loopback, address.Unmap())
}

// forwarded is the stream of connect_to_port, which uses only Upgrade.
type forwarded struct {
	op.Stream
	ssh.NewChannel
	accepted bool
}

func (f *forwarded) Upgrade(string) (duplex.Conn, error) {
	f.accepted = true
	channel, requests, err := f.Accept()
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "the SSH client has left")
	}
	go ssh.DiscardRequests(requests)
	return channel, nil
}
