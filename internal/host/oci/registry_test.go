package oci

import "testing"

func TestMetadataAddressesAreNoRegistries(t *testing.T) {
	for address, allowed := range map[string]bool{
		"169.254.169.254:80": false, "[::ffff:169.254.169.254]:80": false, "[fe80::1%eth0]:443": false, "[fd00:ec2::254]:80": false,
		"127.0.0.1:5000": true, "10.0.0.1:443": true, "[2001:db8::1]:443": true,
	} {
		if err := checkAddress(address); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}
