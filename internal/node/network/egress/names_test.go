package egress

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

func TestStandInsOutlastAServerThatDiedInMidLine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(file, []byte("first.test\na-long-name-that-was-cu"), 0o600); err != nil {
		t.Fatal(err)
	}
	given := map[string]netip.Addr{}
	for _, name := range []string{"b.test", "first.test", "c.test"} {
		n, err := loadNames(file)
		if err == nil {
			given[name], err = n.address(name)
		}
		if err != nil {
			t.Fatal(err)
		}
		for name, address := range given {
			if got := n.destination(netip.AddrPortFrom(address, 1)); got.Name != name {
				t.Errorf("%s stands for %q, want %s", address, got.Name, name)
			}
		}
		for _, unused := range []string{"198.19.0.0:1", "198.19.0.9:1"} {
			if got := n.destination(netip.MustParseAddrPort(unused)); got.String() != unused {
				t.Errorf("%s stands for %s", unused, got)
			}
		}
	}
}
