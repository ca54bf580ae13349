package guest

import (
	"flag"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/internal/mask"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

func TestPartsOfAFileJoinToItsMaskedText(t *testing.T) {
	set := mask.NewSet([]mask.Secret{{Name: "a/long", Value: []byte("dummy-文-value")}, {Name: "a/b", Value: []byte("valuex")}})
	rapid.Check(t, func(t *rapid.T) {
		file := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"dummy-文-value", "dummy-", "x", "文", "plain text\n"})).Draw(t, "pieces"), "")
		limit, joined := rapid.IntRange(1, 60).Draw(t, "limit"), ""
		for offset := 0; offset < len(file); {
			part, next, masked := maskPart(set, []byte(file), offset, limit)
			if next <= offset || !utf8.Valid(part) || len(part) > max(limit, len(mask.Mark("a/long"))) || masked != strings.Contains(string(part), mask.MarkPrefix) {
				t.Fatalf("from %d to %d came %q, masked: %v", offset, next, part, masked)
			}
			joined, offset = joined+string(part), next
		}
		if want := set.Mask(file); joined != want {
			t.Fatalf("got %q, want %q", joined, want)
		}
	})
}
