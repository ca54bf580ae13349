package server

import "testing"

func TestBareAddressIsAdvertisedWithTheListenersPort(t *testing.T) {
	for given, want := range map[string]string{
		"192.0.2.5":        "192.0.2.5:7700",
		"2001:db8::5":      "[2001:db8::5]:7700",
		"[2001:db8::5]:80": "[2001:db8::5]:80",
		"node.example:80":  "node.example:80",
	} {
		if got := (Config{Advertise: given}).advertised(7700); got != want || !isHostAndPort(got) {
			t.Errorf("%s is advertised as %s", given, got)
		}
	}
}
