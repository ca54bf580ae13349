package egress

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The last label is not a number, or a mistyped address would pass for a name.
var hostName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\w-]{1,63}\.)*[A-Za-z_][\w-]{0,62}$`)
})

// Canonical returns a name as lists compare it, or "" if it is none.
func Canonical(name string) string {
	name = strings.TrimSuffix(name, ".")
	if len(name) > 253 || !hostName().MatchString(name) {
		return ""
	}
	return strings.ToLower(name)
}

// A Destination is what a sandbox asked to connect to: a name or else an address.
// Without a port, it stands for any.
type Destination struct {
	Name    string
	Address netip.Addr
	Port    uint16
}

// Host returns the name or the address.
func (d Destination) Host() string {
	if d.Name != "" {
		return d.Name
	}
	return d.Address.String()
}

// String returns the entry that would allow just this destination.
func (d Destination) String() string {
	if d.Port == 0 {
		return d.Host()
	}
	return net.JoinHostPort(d.Host(), strconv.Itoa(int(d.Port)))
}

// ParseDestination reads a name or an address, with an optional port.
func ParseDestination(text string) (Destination, bool) {
	e, ok := parseEntry(text)
	return Destination{e.name, e.addresses.Addr(), e.port}, ok && (e.name != "" || e.addresses.IsSingleIP())
}

// An entry is one of everything public, a name, the names below one, and a range of addresses.
type entry struct {
	public    bool
	name      string
	suffix    string // with its leading dot
	addresses netip.Prefix
	port      uint16 // 0 for any
}

func parseEntry(text string) (e entry, ok bool) {
	host := strings.TrimSpace(text)
	if bare, port, err := net.SplitHostPort(host); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return e, false
		}
		host = bare
		e.port = uint16(number)
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if parent, below := strings.CutPrefix(host, "*."); below {
		e.suffix = "." + Canonical(parent)
		return e, e.suffix != "."
	}
	e.public = host == "*"
	e.name = Canonical(host)
	e.addresses = parseRange(host)
	return e, e.public || e.name != "" || e.addresses.IsValid()
}

// parseRange reads an IPv4-mapped range as the IPv4 one, since that is how addresses are compared.
func parseRange(text string) netip.Prefix {
	addresses, _ := netip.ParsePrefix(text)
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		addresses = netip.PrefixFrom(address, address.BitLen())
	}
	if addresses.Addr().Is4In6() {
		addresses = netip.PrefixFrom(addresses.Addr().Unmap(), addresses.Bits()-96)
	}
	return addresses.Masked()
}

// A List is a set of destinations.
type List []entry

// ParseList reads entries. Its error says which is bad, and does not repeat it.
func ParseList(entries []string) (List, error) {
	list := make(List, len(entries))
	for i, text := range entries {
		var ok bool
		list[i], ok = parseEntry(text)
		if !ok {
			return nil, fmt.Errorf("entry %d is not a name, *.name, an address, a CIDR range or *, "+
				"with an optional :port; leave out any scheme or path", i+1)
		}
	}
	return list, nil
}

// Specific reports whether the list is free of * and of ranges.
func (l List) Specific() bool {
	return !slices.ContainsFunc(l, func(e entry) bool {
		return e.public || e.addresses.IsValid() && !e.addresses.IsSingleIP()
	})
}

func (l List) has(port uint16, matches func(entry) bool) bool {
	return slices.ContainsFunc(l, func(e entry) bool {
		return (e.port == 0 || port == 0 || e.port == port) && matches(e)
	})
}

// Gives reports whether an entry other than * covers a destination.
func (l List) Gives(d Destination) bool {
	return l.has(d.Port, func(e entry) bool {
		if d.Name == "" {
			return e.addresses.Contains(d.Address)
		}
		return e.name == d.Name || e.suffix != "" && strings.HasSuffix(d.Name, e.suffix)
	})
}

func (l List) hasPublic(port uint16) bool { return l.has(port, func(e entry) bool { return e.public }) }
