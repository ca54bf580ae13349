package egress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/jsimonetti/rtnetlink/v2"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// relayPort is set aside for experiments, and closed to a sandbox's ordinary user.
	relayPort = 1021
	dnsPort   = 53
	loopback  = 1 // the index of lo
	// unpaced is the congestion control between a program and the relay. There is no
	// congestion there, and the timers of a host's BBR would halve the throughput.
	unpaced = "reno"
)

// A family is IPv4 or IPv6, as a sandbox has it.
type family struct {
	number byte
	// own is the sandbox's address, which programs expect to find beside loopback.
	own, loopback netip.Prefix
	// destinationAt is where a packet's header has its destination.
	destinationAt uint32
	// routeType is that of a default route into lo. IPv6 turns a unicast one into a refusal.
	routeType uint8
}

var (
	ipv4 = family{
		unix.AF_INET, netip.PrefixFrom(guestapi.OwnIPv4, 32), netip.MustParsePrefix("127.0.0.0/8"),
		16, unix.RTN_UNICAST,
	}
	ipv6 = family{
		unix.AF_INET6, netip.PrefixFrom(guestapi.OwnIPv6, 128), netip.MustParsePrefix("::1/128"),
		24, unix.RTN_LOCAL,
	}
)

// Divert makes every TCP connection and DNS query of the calling thread's network
// namespace arrive at two sockets, which it returns. The namespace gains no way out.
func Divert() (connections, queries *os.File, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: relayPort})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptString(int(fd), unix.SOL_TCP, unix.TCP_CONGESTION, unpaced)
		})
	}
	resolver, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: relayPort})
	if err != nil {
		return nil, nil, err
	}
	defer resolver.Close()
	if err := addRedirects(); err != nil {
		return nil, nil, fmt.Errorf("nftables: %w", err)
	}
	if err := addRoutes(); err != nil {
		return nil, nil, fmt.Errorf("routes: %w", err)
	}
	if connections, err = listener.File(); err != nil {
		return nil, nil, err
	}
	if queries, err = resolver.File(); err != nil {
		connections.Close()
	}
	return connections, queries, err
}

func addRoutes() error {
	routing, err := rtnetlink.Dial(nil)
	if err != nil {
		return err
	}
	defer routing.Close()
	_ = ipv6.addRoute(routing) // a kernel may lack it, and names need only IPv4
	return ipv4.addRoute(routing)
}

func (f family) addRoute(routing *rtnetlink.Conn) error {
	own := net.IP(f.own.Addr().AsSlice())
	err := routing.Address.New(&rtnetlink.AddressMessage{
		Family: f.number, PrefixLength: uint8(f.own.Bits()), Index: loopback,
		Attributes: &rtnetlink.AddressAttributes{Address: own, Local: own, Flags: unix.IFA_F_NODAD},
	})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	_, err = routing.Execute(unpacedRoute{&rtnetlink.RouteMessage{
		Family: f.number, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_STATIC,
		Scope: unix.RT_SCOPE_LINK, Type: f.routeType,
		Attributes: rtnetlink.RouteAttributes{OutIface: loopback, Src: own},
	}}, unix.RTM_NEWROUTE, netlink.Request|netlink.Acknowledge|netlink.Create|netlink.Replace)
	return err
}

// An unpacedRoute adds a metric that the library lacks.
type unpacedRoute struct{ *rtnetlink.RouteMessage }

func (r unpacedRoute) MarshalBinary() ([]byte, error) {
	metrics := netlink.NewAttributeEncoder()
	metrics.Nested(unix.RTA_METRICS, func(metric *netlink.AttributeEncoder) error {
		metric.String(unix.RTAX_CC_ALGO, unpaced)
		return nil
	})
	route, routeErr := r.RouteMessage.MarshalBinary()
	added, err := metrics.Encode()
	return append(route, added...), errors.Join(routeErr, err)
}

func addRedirects() error {
	firewall, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	// Closing waits for the kernel's next grace period, which is many milliseconds.
	defer func() { go func() { _ = firewall.CloseLasting() }() }()
	table := firewall.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "sublet"})
	chain := firewall.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	rule := func(parts ...[]expr.Any) {
		firewall.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
	stay := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	for _, f := range []family{ipv4, ipv6} {
		for _, inside := range []netip.Prefix{f.loopback, f.own} {
			prefix := inside.Addr().AsSlice()[:inside.Bits()/8]
			rule(metaIs(expr.MetaKeyNFPROTO, f.number),
				headerIs(expr.PayloadBaseNetworkHeader, f.destinationAt, prefix), stay)
		}
	}
	const destinationPortAt = 2
	toRelay := []expr.Any{&expr.Immediate{Register: 1, Data: portBytes(relayPort)}, &expr.Redir{RegisterProtoMin: 1}}
	rule(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), toRelay)
	rule(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP),
		headerIs(expr.PayloadBaseTransportHeader, destinationPortAt, portBytes(dnsPort)), toRelay)
	return firewall.Flush()
}

func metaIs(key expr.MetaKey, value byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{value}}}
}

func headerIs(base expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Register: 1, Data: value},
	}
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

// originalDestination returns where a diverted connection was going.
func originalDestination(conn *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return to, err
	}
	local, _ := conn.LocalAddr().(*net.TCPAddr)
	// There is no wrapper for this option, so these are the ones whose results have room for it.
	controlErr := raw.Control(func(fd uintptr) {
		if local.IP.To4() != nil {
			var got *unix.IPv6Mreq
			got, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
			port := binary.BigEndian.Uint16(got.Multiaddr[2:])
			to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(got.Multiaddr[4:8])), port)
			return
		}
		var got *unix.IPv6MTUInfo
		got, err = unix.GetsockoptIPv6MTUInfo(int(fd), unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
		port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, got.Addr.Port))
		to = netip.AddrPortFrom(netip.AddrFrom16(got.Addr.Addr).Unmap(), port)
	})
	err = errors.Join(controlErr, err)
	if err == nil && (to.Addr().IsLoopback() || to.Addr() == ipv4.own.Addr() || to.Addr() == ipv6.own.Addr()) {
		err = errors.New("the connection was made to the relay itself")
	}
	return to, err
}
