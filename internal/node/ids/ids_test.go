package ids

import "testing"

func TestRangesAgreeWithTheirMappings(t *testing.T) {
	whole, narrow := Space{Mode: Root, first: DefaultFirst, ranges: 2}, Space{Mode: Narrow, first: narrowSize, ranges: 2}
	for _, space := range []Space{whole, narrow} {
		for _, r := range []Range{
			space.Range(0), space.Range(0).WithServerID(1000), space.Range(0).Trading(1000, 1001),
			space.Range(0).WithServerID(1000).Trading(1000, 70), space.Range(0).Trading(1000, Nobody),
		} {
			mapped := map[int]bool{}
			for _, m := range r.Mapping() {
				for i := range m.Size {
					inside, host := m.ContainerID+i, m.HostID+i
					if mapped[inside] || r.Host(inside) != host || r.Inside(host, -1) != inside || space.Range(1).Contains(host) {
						t.Fatalf("%s maps %d to %d, but Host says %d and Inside %d", r, inside, host, r.Host(inside), r.Inside(host, -1))
					}
					mapped[inside] = true
				}
			}
			if len(mapped) != r.size() || !mapped[0] || !mapped[1000] || !mapped[Nobody] {
				t.Errorf("%s has the mapping %v", r, r.Mapping())
			}
		}
	}
	if r := narrow.Range(0); r.Host(LastNarrow+100) != r.Host(Nobody) {
		t.Errorf("an id that %s lacks is %d, not nobody's", r, r.Host(LastNarrow+100))
	}
}

func TestStoredNamesOfRangesAreRead(t *testing.T) {
	for name, want := range map[string]Range{
		"ids_0_0":                 {},
		"ids_-1_0":                Plain,
		"ids_1879048192_0":        {first: DefaultFirst},
		"ids_1_0_trading_70_1000": {first: 1, traded: [2]int{70, 1000}},
		"ids_1_1000":              {first: 1, serverAt: 1000},
		"ids_4096_0_narrow":       {first: 4096, narrow: true},
		"ids_8192_1000_narrow":    {first: 8192, serverAt: 1000, narrow: true},
	} {
		if got, ok := ParseRange(name); !ok || got != want {
			t.Errorf("%s is read as %s, %t", name, got, ok)
		}
	}
	for _, name := range []string{"", "notes.json", "ids_1", "ids_1_0_wide", "ids_1_0_narrow_narrow"} {
		if _, ok := ParseRange(name); ok {
			t.Errorf("%q is read as a range", name)
		}
	}
}

func TestNarrowRangesStayClearOfAccounts(t *testing.T) {
	for want, taken := range map[int][]int{4096: {0, 1000, 4095, Nobody}, 8192: {4096}, 12288: {10001, 33}} {
		if got := firstAbove(taken); got != want {
			t.Errorf("with %v taken they start at %d, not %d", taken, got, want)
		}
	}
}
