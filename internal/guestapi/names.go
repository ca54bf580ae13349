package guestapi

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
)

// A file's name is any bytes, and JSON holds only UTF-8. So a byte that is no part of a character is spelt as
// byteMark and two hexadecimal digits. Such a byte is never ASCII, so no spelling stands for a slash or a dot.
const byteMark = "\uFFFD"

// SpellName returns a path as valid UTF-8, from which [ParseName] gets it back.
func SpellName(name string) string {
	if !strings.ContainsRune(name, utf8.RuneError) { // which finds invalid bytes too
		return name
	}
	var spelt strings.Builder
	for name != "" {
		character, size := utf8.DecodeRuneInString(name)
		// A name that reads like a spelling has its own mark spelt.
		if _, isSpelling := speltByte(name); isSpelling || character == utf8.RuneError && size == 1 {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&spelt, "%s%02X", byteMark, b)
			}
		} else {
			spelt.WriteString(name[:size])
		}
		name = name[size:]
	}
	return spelt.String()
}

// ParseName returns the bytes of a path that a caller has given.
func ParseName(spelt string) string {
	name := make([]byte, 0, len(spelt))
	for spelt != "" {
		if b, isSpelling := speltByte(spelt); isSpelling {
			name, spelt = append(name, b), spelt[len(byteMark)+2:]
		} else {
			name, spelt = append(name, spelt[0]), spelt[1:]
		}
	}
	return string(name)
}

// speltByte returns the byte whose spelling a text starts with.
func speltByte(text string) (b byte, found bool) {
	const digits = "0123456789ABCDEF"
	rest, marked := strings.CutPrefix(text, byteMark)
	if !marked || len(rest) < 2 {
		return 0, false
	}
	high, low := strings.IndexByte(digits, rest[0]), strings.IndexByte(digits, rest[1])
	return byte(high<<4 | low), high >= 8 && low >= 0
}

// SpellNames returns a description with each of its paths spelt by [SpellName].
func SpellNames(info api.FileInfo) api.FileInfo {
	for _, name := range []*string{&info.Name, &info.Path, &info.Target, &info.RealPath} {
		*name = SpellName(*name)
	}
	return info
}

// withNamesSpelt returns a reply as it is sent.
func (r Reply) withNamesSpelt() Reply {
	r.File = SpellNames(r.File)
	if r.Change != nil {
		change := *r.Change
		change.Name = SpellName(change.Name)
		if change.Info != nil {
			change.Info = new(SpellNames(*change.Info))
		}
		r.Change = &change
	}
	return r
}
