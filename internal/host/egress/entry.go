// Package egress knows what a network policy can say.
package egress

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// The last label is not a number, or a mistyped address would pass for a name.
var hostName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\*\.)?(?:[\w-]{1,63}\.)*[A-Za-z_][\w-]{0,62}\.?$`)
})

// ValidEntry reports whether entry is a name, *.name, an address, a CIDR range or *, with an optional port.
func ValidEntry(entry string) bool {
	if host, port, err := net.SplitHostPort(entry); err == nil {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return false
		}
		entry = host
	}
	_, addressErr := netip.ParseAddr(entry)
	_, rangeErr := netip.ParsePrefix(entry)
	return entry == "*" || hostName().MatchString(entry) || !strings.Contains(entry, "%") && (addressErr == nil || rangeErr == nil)
}
