// Package text turns the bytes of output and files into valid text, cut between characters.
package text

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
)

// Whole returns the length of data without the unfinished character, if any, at its end.
func Whole(data []byte) int {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if utf8.FullRune(data[i:]) {
				break
			}
			return i
		}
	}
	return len(data)
}

// Cut returns how much of data to take to stay within limit and between
// characters. A first character that is larger than limit is taken whole, so
// that a reader always gets on.
func Cut(data []byte, limit int) int {
	if len(data) <= limit {
		return len(data)
	}
	if n := Whole(data[:limit]); n > 0 {
		return n
	}
	_, n := utf8.DecodeRune(data)
	return n
}

// Start returns as much of the start of s as fits in limit bytes.
func Start(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return s[:Whole([]byte(s[:limit]))]
}

// GapMark stands for the middle of a text that is too long. It is a format, for the number of bytes.
const GapMark = "\n[... %d bytes omitted ...]\n"

// GapRoom is the most bytes that a [GapMark] takes.
const GapRoom = len(GapMark) + 18

// Ends returns s, or if that is longer than limit, its start and its end around a [GapMark].
func Ends(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return Bridge(s[:len(s)/2], s[len(s)/2:], 0, limit)
}

// Bridge is [Ends] for the start and the end of a text that lacks gap bytes between them.
func Bridge(start, end string, gap int64, limit int) string {
	room := max(limit-GapRoom, 0)
	first := Start(start, max(room/2, room-len(end)))
	last := End(end, room-len(first))
	return first + fmt.Sprintf(GapMark, gap+int64(len(start)-len(first)+len(end)-len(last))) + last
}

// End returns as much of the end of s as fits in limit bytes.
func End(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	s = s[len(s)-limit:]
	return s[Remnant([]byte(s[:min(len(s), utf8.UTFMax)])):]
}

// Remnant returns how many bytes at the start of data finish an earlier character.
func Remnant(data []byte) int {
	n := 0
	for n < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[n]) {
		n++
	}
	return n
}

// Valid reports whether data is text as it stands.
func Valid(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// Encode returns data in an encoding of the API. As text, NULs and invalid
// bytes become U+FFFD, and lossy says so.
func Encode(data []byte, encoding string) (encoded string, lossy bool) {
	switch {
	case encoding == api.Base64:
		return base64.StdEncoding.EncodeToString(data), false
	case Valid(data):
		return string(data), false
	}
	const replacement = string(utf8.RuneError)
	return strings.ReplaceAll(strings.ToValidUTF8(string(data), replacement), "\x00", replacement), true
}

// Decode returns the bytes of the named argument.
func Decode(argument, value, encoding string) ([]byte, error) {
	if encoding != api.Base64 {
		return []byte(value), nil
	}
	data, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "%s is not standard, padded base64 (%v); for text, leave encoding out", argument, err)
	}
	return data, nil
}
