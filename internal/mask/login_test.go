package mask

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPasswordBeforeHostFollowsItsGrammar(t *testing.T) {
	grammar := regexp.MustCompile(`^[\w.-]+[:/]([^/\s]\S*)@[^@\s]+$`)
	piece := rapid.SampledFrom([]string{
		"a", "a:", "a/", "@a", "_.-9", ":", "/", "@", " ", "\n", "\v", "é", "\xff", "+",
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			line, want := strings.Join(rapid.SliceOfN(piece, 0, 7).Draw(t, "pieces"), ""), ""
			if match := grammar.FindStringSubmatch(line); match != nil {
				want = match[1]
			}
			if got, found := passwordBeforeHost(line); got != want || found != (want != "") {
				t.Fatalf("%q: got %q and %t, want %q", line, got, found, want)
			}
		}
	})
}
