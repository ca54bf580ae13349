package guestapi

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var spellings = map[string]string{
	"/work/é 文%E9\\xe9": "/work/é 文%E9\\xe9",
	"caf\xe9.txt":       "caf\uFFFDE9.txt",
	"\xe6\x96":          "\uFFFDE6\uFFFD96",
	"lost\uFFFD.txt":    "lost\uFFFD.txt",
	"\uFFFD2F\uFFFD00":  "\uFFFD2F\uFFFD00",
	"\uFFFDE9":          "\uFFFDEF\uFFFDBF\uFFFDBDE9",
	"\uFFFD\xe9":        "\uFFFD\uFFFDE9",
}

func TestOnlyOddNamesAreSpelt(t *testing.T) {
	for name, want := range spellings {
		if got := SpellName(name); got != want {
			t.Errorf("%q is spelt %q, want %q", name, got, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for name := range spellings {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if spelt := SpellName(name); !utf8.ValidString(spelt) || ParseName(spelt) != name {
			t.Errorf("%q is spelt %q, which stands for %q", name, spelt, ParseName(spelt))
		}
		if strings.Count(ParseName(name), "/") != strings.Count(name, "/") {
			t.Errorf("%q stands for another number of folders", name)
		}
	})
}
