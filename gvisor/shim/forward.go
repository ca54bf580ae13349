package shim

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/fdbased"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/sublet-sh/sublet/internal/duplex"
)

const (
	// These bound what a sandbox can make the shim hold. The relay has lower limits of its own.
	maxConnections, maxQueries, bufferBytes = 1024, 256, 256 << 10
	// dialTimeout matters only while no server takes the relay's connections.
	dialTimeout  = 2 * time.Minute
	queryTimeout = 30 * time.Second
	dnsPort      = 53
)

// A forwarder is the far end of every TCP connection and DNS query of the sandbox. It makes the same one in the shim's
// network namespace, where only the server's relay can take it. So no packet of the sandbox reaches the host's kernel.
type forwarder struct {
	connections, queries chan struct{}
}

// forward sets a forwarder up when the first packet comes, since most sandboxes send none.
func forward(packets *os.File) {
	defer packets.Close()
	var own int // the forwarder's descriptor, which no os.File may close
	raw, err := packets.SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool { return hasPacket(int(fd)) })
	}
	if err == nil {
		err = raw.Control(func(fd uintptr) { own, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }) // attach refuses -1
	}
	if err == nil {
		err = forwarder{make(chan struct{}, maxConnections), make(chan struct{}, maxQueries)}.attach(own)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the sandbox has no network:", err)
	}
}

func (f forwarder) attach(packets int) error {
	const nic = 1
	link, err := fdbased.New(&fdbased.Options{
		FDs: []int{packets}, MTU: mtu, PacketDispatchMode: fdbased.Readv, ProcessorsPerChannel: 1,
		TXChecksumOffload: true, RXChecksumOffload: true,
	})
	if err != nil {
		return err
	}
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber,
		tcp.NewForwarder(s, bufferBytes, maxConnections, f.connect).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(s, f.query).HandlePacket)
	s.SetRouteTable([]tcpip.Route{
		{Destination: header.IPv4EmptySubnet, NIC: nic}, {Destination: header.IPv6EmptySubnet, NIC: nic},
	})
	for _, failure := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true))),
		s.SetTransportProtocolOption(tcp.ProtocolNumber,
			&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: bufferBytes, Max: bufferBytes}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber,
			&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: bufferBytes, Max: bufferBytes}),
		// It answers for every address, and takes no packet before it does.
		s.CreateNICWithOptions(nic, link, stack.NICOptions{Disabled: true}),
		s.SetPromiscuousMode(nic, true), s.SetSpoofing(nic, true), s.EnableNIC(nic),
	} {
		if failure != nil {
			return fmt.Errorf("%v", failure)
		}
	}
	return nil
}

func destination(id stack.TransportEndpointID) string {
	address, _ := netip.AddrFromSlice(id.LocalAddress.AsSlice())
	return netip.AddrPortFrom(address, id.LocalPort).String()
}

// reserve takes a place, or reports that there is none.
func reserve(places chan struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
		return false
	}
}

// connect accepts a connection only once the relay has, so without a network it is refused.
func (f forwarder) connect(r *tcp.ForwarderRequest) {
	if !reserve(f.connections) {
		r.Complete(true)
		return
	}
	defer func() { <-f.connections }()
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	dialled, _ := dialer.DialContext(context.Background(), "tcp", destination(r.ID()))
	relay, connected := dialled.(*net.TCPConn)
	if !connected {
		r.Complete(true)
		return
	}
	var events waiter.Queue
	endpoint, failure := r.CreateEndpoint(&events)
	r.Complete(failure != nil)
	if failure != nil {
		duplex.Reset(relay)
		return
	}
	endpoint.SocketOptions().SetDelayOption(false)
	duplex.Join(inner{gonet.NewTCPConn(&events, endpoint), endpoint}, relay)
	// The connection keeps its place for as long as it keeps data that the program has not taken.
	for wait := time.Millisecond; hasDataToDeliver(endpoint); wait = min(2*wait, time.Second) {
		time.Sleep(wait)
	}
}

// hasDataToDeliver is for an endpoint that has been closed.
func hasDataToDeliver(endpoint tcpip.Endpoint) bool {
	state := tcp.EndpointState(endpoint.State())
	return state == tcp.StateFinWait1 || state == tcp.StateClosing || state == tcp.StateLastAck
}

// An inner is the sandbox's side of a connection.
type inner struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

// SetLinger is how [duplex.Reset] tells a program that its connection was cut, and did not end.
func (c inner) SetLinger(seconds int) error {
	c.endpoint.SocketOptions().SetLinger(tcpip.LingerOption{Enabled: true, Timeout: time.Duration(seconds) * time.Second})
	return nil
}

// query reports false for a datagram that nothing takes, whose sender is then told so.
func (f forwarder) query(r *udp.ForwarderRequest) bool {
	if r.ID().LocalPort != dnsPort {
		return false
	}
	resolver, err := net.Dial("udp", destination(r.ID()))
	if err != nil {
		return false
	}
	if !reserve(f.queries) {
		resolver.Close()
		return true // it asks again
	}
	var events waiter.Queue
	endpoint, failure := r.CreateEndpoint(&events)
	if failure != nil {
		resolver.Close()
		<-f.queries
		return true
	}
	go func() {
		defer func() { <-f.queries }()
		exchange(gonet.NewUDPConn(&events, endpoint), resolver)
	}()
	return true
}
