package egress

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// FuzzMatcher holds that an entry covers only what it spells out, and that no name opens an address that is not public.
func FuzzMatcher(f *testing.F) {
	for _, entry := range []string{"*", "a.test:443", "*.A.test.", "10.0.0.0/8", "[::ffff:10.0.0.1]:80", "[a.test]"} {
		f.Add(entry, "b.a.test:443", "::ffff:10.0.0.1")
		f.Add(entry, entry, "1.1.1.1")
	}
	f.Fuzz(func(t *testing.T, text, destination, resolved string) {
		list, err := ParseList([]string{text})
		d, valid := ParseDestination(destination)
		if err != nil || !valid {
			return
		}
		if again, _ := ParseDestination(d.String()); again != d {
			t.Fatalf("%+v reads back as %+v", d, again)
		}
		e := list[0]
		if spelt := strings.ToLower(text); d.Name != "" && list.Gives(d) && !strings.Contains(spelt, d.Name) && (e.suffix == "" || !strings.Contains(spelt, "*"+e.suffix)) {
			t.Fatalf("%q covers %q", text, d.Name)
		}
		address, err := netip.ParseAddr(resolved)
		if d.Name == "" {
			address, err = d.Address, nil
		}
		if address = address.Unmap(); err == nil && (machine{}).permits(Policy{Project: list}, d, address) {
			if !e.addresses.Contains(address) && (address.IsPrivate() || !address.IsGlobalUnicast()) {
				t.Fatalf("%q lets %v reach %v", text, d, address)
			}
		}
	})
}

// FuzzResolver holds that no query from a sandbox can crash the resolver, or get a large answer.
func FuzzResolver(f *testing.F) {
	query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName("a.test."), Type: dnsmessage.TypeA}}}).Pack()
	f.Add(query)
	f.Fuzz(func(t *testing.T, query []byte) {
		answer, _ := answerQuery(query, func(string) (netip.Addr, dnsmessage.RCode) { return standIns.Addr(), dnsmessage.RCodeSuccess })
		if len(answer) > 512 {
			t.Fatalf("an answer of %d bytes", len(answer))
		}
	})
}
