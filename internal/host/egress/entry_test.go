package egress

import (
	"strings"
	"testing"
)

func TestEntries(t *testing.T) {
	for want, entries := range map[bool]string{
		true:  "* *:443 example.com *.example.com:8443 localhost 192.0.2.1 192.0.2.0/24:22 2001:db8::1 2001:db8::/32 [2001:db8::1]:443",
		false: "https://example.com example.com/path example.com:0 example.com:http a.*.com *example.com 192.0.2.256 192.0.2.0/33 fe80::1%eth0 a..b :80",
	} {
		for _, entry := range strings.Fields(entries) {
			if ValidEntry(entry) != want {
				t.Errorf("%s should be valid: %v", entry, want)
			}
		}
	}
}
