package text

import (
	"bytes"
	"flag"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

func TestEdgesOfCharacters(t *testing.T) {
	for _, c := range []struct {
		data           string
		remnant, whole int
	}{
		{"", 0, 0},
		{"aé€😀", 0, 10},
		{"a\xc3", 0, 1},
		{"a\xf0\x9f\x98", 0, 1},
		{"\x9f\x98\x80a\xe2\x82", 3, 4},
		// No later byte can mend these, so nothing is held back.
		{"a\xff", 0, 2},
		{"a\xed\xa0", 0, 3},
		{"\x80\x80\x80\x80\x80", 3, 5},
	} {
		if remnant, whole := Remnant([]byte(c.data)), Whole([]byte(c.data)); remnant != c.remnant || whole != c.whole {
			t.Errorf("%q: Remnant is %d and Whole %d, want %d and %d", c.data, remnant, whole, c.remnant, c.whole)
		}
	}
}

// anyBytes mixes characters of each width with parts of characters.
var anyBytes = rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", "€", "😀", "\x00", "\xff", "\x80", "\xf0\x9f"})),
	func(parts []string) []byte { return []byte(strings.Join(parts, "")) })

func TestPagesKeepEveryCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, limit := anyBytes.Draw(t, "data"), rapid.IntRange(1, 9).Draw(t, "limit")
		var read []rune
		for rest := data; len(rest) > 0; {
			n := Cut(rest, limit)
			if n == 0 || n > limit && utf8.RuneCount(rest[:n]) > 1 || n < min(len(rest), limit-utf8.UTFMax+1) {
				t.Fatalf("Cut(%q, %d) is %d", rest, limit, n)
			}
			read, rest = append(read, bytes.Runes(rest[:n])...), rest[n:]
		}
		if string(read) != string(bytes.Runes(data)) {
			t.Fatalf("the pages read as %q", string(read))
		}
	})
}

func TestEncodingIsExactUnlessLossy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, encoding := anyBytes.Draw(t, "data"), rapid.SampledFrom([]string{"", api.UTF8, api.Base64}).Draw(t, "encoding")
		encoded, lossy := Encode(data, encoding)
		decoded, err := Decode("content", encoded, encoding)
		if err != nil || !Valid([]byte(encoded)) || lossy == bytes.Equal(decoded, data) || lossy && encoding == api.Base64 {
			t.Fatalf("encoded as %q (lossy: %v), which decodes to %q and %v", encoded, lossy, decoded, err)
		}
	})
}

func TestOnlyBadBytesAreReplaced(t *testing.T) {
	if got, lossy := Encode([]byte("a\x00é\xff\r\n"), api.UTF8); got != "a\uFFFDé\uFFFD\r\n" || !lossy {
		t.Errorf("got %q (lossy: %v)", got, lossy)
	}
}

func TestBadBase64IsNamedAndNotRepeated(t *testing.T) {
	_, err := Decode("content", "hunter2", api.Base64)
	if api.CodeOf(err) != api.InvalidArgument || !strings.Contains(err.Error(), "content") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
