package egress

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// A Policy is what one sandbox may reach. The zero Policy allows nothing.
type Policy struct {
	Project List
	// Own narrows Project, unless it is nil.
	Own List
	// Denied takes away more, but nothing that Own names.
	Denied List
}

// mayResolve reports whether some address of a name could be allowed.
func (p Policy) mayResolve(d Destination) bool {
	lets := func(l List) bool { return l.Gives(d) || l.hasPublic(d.Port) }
	return lets(p.Project) && (p.Own == nil || lets(p.Own)) && !p.deniesEveryPort(d)
}

// deniesEveryPort keeps a denied name from being looked up, which would itself carry data out.
func (p Policy) deniesEveryPort(d Destination) bool {
	p.Denied = slices.DeleteFunc(slices.Clone(p.Denied), func(e entry) bool { return e.port != 0 && e.port != d.Port })
	return p.denies(d)
}

// denies takes the ways to name one destination.
func (p Policy) denies(names ...Destination) bool {
	denied := slices.ContainsFunc(names, p.Denied.Gives) || p.Denied.hasPublic(names[0].Port)
	return denied && !slices.ContainsFunc(names, p.Own.Gives)
}

// allows reports whether a destination may be reached at an address.
func (p Policy) allows(d Destination, address netip.Addr, public bool) bool {
	lets := func(l List) bool {
		asked := l.Gives(d) || l.hasPublic(d.Port)
		given := l.Gives(Destination{Address: address, Port: d.Port})
		return asked && (public || given)
	}
	// Where the project has given a private address, a caller need not know it to keep its name.
	return lets(p.Project) && (p.Own == nil || p.Own.Gives(d) || lets(p.Own)) &&
		!p.denies(d,
			Destination{Address: address, Port: d.Port}, Destination{Address: carriedAddress(address), Port: d.Port})
}

// A machine is what the guard must know of this host.
type machine struct {
	addresses []netip.Addr
	// serverPorts are those of Sublet's own listeners.
	serverPorts []uint16
}

func thisMachine(serverPorts []uint16) (machine, error) {
	m := machine{serverPorts: serverPorts}
	networks, err := net.InterfaceAddrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			m.addresses = append(m.addresses, prefix.Addr())
		}
	}
	return m, err
}

// permits is the guard: it decides whether an address may be dialled for a destination.
func (m machine) permits(p Policy, d Destination, address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	carried := carriedAddress(address)
	own := address.IsLoopback() || slices.Contains(m.addresses, address) || slices.Contains(m.addresses, carried)
	// The kernel takes an unspecified address for this machine.
	if address.IsUnspecified() || own && slices.Contains(m.serverPorts, d.Port) {
		return false
	}
	return p.allows(d, address, !own && isPublic(address))
}

// special holds IANA's special-purpose ranges and multicast. Of IPv6, it needs only those within global unicast.
var special = sync.OnceValue(func() List {
	list, _ := ParseList([]string{
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
		"192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24", "192.168.0.0/16", "192.175.48.0/24",
		"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/4", "240.0.0.0/4",
		"168.63.129.16", // not IANA's, but every Azure machine's way to its host
		"2001::/23", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48", "3fff::/20",
	})
	return list
})

var (
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
)

// IsPublic reports whether an address is on the internet, and is none of this machine's.
func IsPublic(address netip.Addr) bool {
	m, err := thisMachine(nil)
	return err == nil && m.permits(Policy{Project: List{{public: true}}}, Destination{Address: address}, address)
}

func isPublic(address netip.Addr) bool {
	if carried := carriedAddress(address); carried.IsValid() && !isPublic(carried) {
		return false
	}
	routed := address.Is4() || globalUnicast.Contains(address) || nat64.Contains(address)
	return routed && !special().Gives(Destination{Address: address})
}

// carriedAddress returns the IPv4 address to which NAT64 or ISATAP would deliver, if any.
func carriedAddress(address netip.Addr) netip.Addr {
	bytes := address.As16()
	isatap := bytes[8]&^0x03 == 0 && [3]byte(bytes[9:12]) == [3]byte{0, 0x5e, 0xfe}
	if address.Is6() && (isatap || nat64.Contains(address)) {
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return netip.Addr{}
}
