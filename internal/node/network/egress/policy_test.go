package egress

import (
	"net/netip"
	"strings"
	"testing"
)

func TestEntries(t *testing.T) {
	for want, entries := range map[bool]string{
		true:  "* *:443 example.com Example.COM. *.example.com:8443 localhost 192.0.2.1 192.0.2.0/24:22 2001:db8::1 [2001:db8::1] 2001:db8::/32 [2001:db8::1]:443",
		false: "https://example.com example.com/path example.com:0 example.com:http a.*.com *example.com *. 192.0.2.256 192.0.2.0/33 fe80::1%eth0 a..b :80 0x7f000001 ::ffff:0:0/90 ſ.com",
	} {
		for _, entry := range strings.Fields(entries) {
			if _, err := ParseList([]string{entry}); (err == nil) != want {
				t.Errorf("%s should be valid: %v", entry, want)
			}
		}
	}
}

func TestWhatIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 9.255.255.255 100.128.0.0 172.32.0.0 198.20.0.0 223.255.255.255 2606:4700::1 2001:200::1 64:ff9b::1.1.1.1 2606:4700::200:5efe:1.1.1.1",
		false: `0.1.2.3 10.0.0.1 100.100.100.200 127.9.9.9 168.63.129.16 169.254.169.254 172.31.0.1 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1
			198.19.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::1.1.1.1 ::ffff:0:1.1.1.1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 5f00::1
			fd00:ec2::254 fe80::1 fec0::1 ff02::1 64:ff9b::169.254.169.254 64:ff9b:1::1.1.1.1 2606:4700::5efe:10.0.0.1`,
	} {
		for _, address := range strings.Fields(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s should be public: %v", address, want)
			}
		}
	}
}

func TestGuard(t *testing.T) {
	const all = "(all)" // as a sandbox's own list
	m := machine{addresses: []netip.Addr{netip.MustParseAddr("11.0.0.1")}, serverPorts: []uint16{7700}}
	for _, c := range []struct {
		project, own, destination, address string
		want                               bool
	}{
		{"", all, "a.test:443", "1.1.1.1", false},
		{"a.test", all, "a.test:443", "1.1.1.1", true},
		{"a.test", all, "1.1.1.1:443", "1.1.1.1", false},
		{"a.test", all, "b.a.test:443", "1.1.1.1", false},
		{"a.test:80", all, "a.test:443", "1.1.1.1", false},
		{"*.a.test", all, "c.b.a.test:443", "1.1.1.1", true},
		{"*.a.test", all, "a.test:443", "1.1.1.1", false},
		{"*.a.test", all, "ba.test:443", "1.1.1.1", false},
		{"1.1.1.0/24", all, "a.test:443", "1.1.1.1", false},
		{"*:443", all, "1.1.1.1:443", "1.1.1.1", true},
		{"*:443", all, "1.1.1.1:80", "1.1.1.1", false},

		{"* a.test", all, "a.test:443", "10.0.0.1", false},
		{"* a.test", all, "a.test:443", "::ffff:10.0.0.1", false},
		{"*", all, "a.test:443", "11.0.0.1", false},
		{"*", all, "a.test:443", "64:ff9b::11.0.0.1", false},
		{"a.test 10.0.0.0/8", all, "a.test:443", "10.0.0.1", true},
		{"a.test 10.0.0.0/8:80", all, "a.test:443", "10.0.0.1", false},
		{"* ::ffff:10.0.0.1", all, "a.test:443", "10.0.0.1", true},
		{"* fe80::/10", all, "a.test:443", "fe80::1%eth0", true},
		{"* ::/0", all, "a.test:443", "::ffff:10.0.0.1", false},
		{"* 0.0.0.0/0", all, "a.test:443", "0.0.0.0", false},
		{"* 0.0.0.0/0", all, "a.test:7700", "127.0.0.2", false},
		{"* 0.0.0.0/0", all, "11.0.0.1:7700", "11.0.0.1", false},
		{"* 0.0.0.0/0", all, "1.1.1.1:7700", "1.1.1.1", true},

		{"*", "", "a.test:443", "1.1.1.1", false},
		{"*", "a.test", "b.test:443", "1.1.1.1", false},
		{"a.test", "*", "b.test:443", "1.1.1.1", false},
		{"*", "a.test 10.0.0.1", "a.test:443", "10.0.0.1", false},
		{"* 10.0.0.1", "a.test", "a.test:443", "10.0.0.1", true},
		{"* 10.0.0.1", "*", "a.test:443", "10.0.0.1", false},
	} {
		var p Policy
		if p.Project, _ = ParseList(strings.Fields(c.project)); c.own != all {
			p.Own, _ = ParseList(strings.Fields(c.own))
		}
		d, _ := ParseDestination(c.destination)
		got := m.permits(p, d, netip.MustParseAddr(c.address))
		if got != c.want || got && d.Name != "" && !p.mayResolve(Destination{Name: d.Name}) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestDenialsYieldOnlyToWhatTheSandboxNames(t *testing.T) {
	for _, c := range []struct {
		own, denied, destination string
		resolves, reaches        bool
	}{
		{"*", "a.test", "a.test:443", false, false},
		{"*", "a.test", "b.test:443", true, true},
		{"*", "a.test:80", "a.test:443", true, true},
		{"*", "a.test:443", "a.test:443", true, false},
		{"*", "1.1.1.0/24", "a.test:443", true, false},
		{"*", "*", "a.test:443", false, false},
		{"* a.test", "1.1.1.0/24", "a.test:443", true, true},
		{"* a.test", "*.test", "a.test:443", true, true},
	} {
		var p Policy
		p.Project, _ = ParseList([]string{"*"})
		p.Own, _ = ParseList(strings.Fields(c.own))
		p.Denied, _ = ParseList(strings.Fields(c.denied))
		d, _ := ParseDestination(c.destination)
		if resolves, reaches := p.mayResolve(Destination{Name: d.Name}), (machine{}).permits(p, d, netip.MustParseAddr("1.1.1.1")); resolves != c.resolves || reaches != c.reaches {
			t.Errorf("%+v: resolves %v, reaches %v", c, resolves, reaches)
		}
	}
}
