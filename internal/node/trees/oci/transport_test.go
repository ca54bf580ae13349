package oci

import (
	"net/netip"
	"testing"
)

func TestWhichAddressesCanBeRegistries(t *testing.T) {
	for address, want := range map[string]struct{ named, anonymous bool }{
		"169.254.169.254": {}, "::ffff:169.254.169.254": {}, "fe80::1%eth0": {}, "fd00:ec2::254": {},
		"127.0.0.1": {named: true}, "10.0.0.1": {named: true}, "::ffff:10.0.0.1": {named: true}, "0.0.0.0": {named: true},
		"11.1.2.3": {true, true}, "::ffff:11.1.2.3": {true, true},
	} {
		to := netip.MustParseAddr(address)
		if (checkAddress(to) == nil) != want.named || (checkPublic(to) == nil) != want.anonymous {
			t.Errorf("%s: %v, and for an anonymous pull %v", address, checkAddress(to), checkPublic(to))
		}
	}
}
