package process

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

func TestFittedResultsKeepToTheirRoomAndSayWhatTheyLack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Map(rapid.IntRange(0, 3000), func(n int) string { return strings.Repeat("é", n) })
		given := make([]api.Result, rapid.IntRange(1, 40).Draw(t, "results"))
		for i := range given {
			given[i] = api.Result{Text: text.Draw(t, "text"), HTML: text.Draw(t, "html"), PNG: []byte{byte(i)}}
		}
		given[rapid.IntRange(0, len(given)-1).Draw(t, "main")].IsMainResult = true
		limit := rapid.IntRange(2*minResultBytes, 100_000).Draw(t, "limit")

		fitted, fit := FitResults(slices.Clone(given), limit)
		size := 0
		for _, r := range fitted {
			size += len(r.Text) + len(r.HTML)
			whole := given[r.PNG[0]]
			if !utf8.ValidString(r.Text) || r.Text != whole.Text && !fit.Cut {
				t.Fatalf("a text is broken, or cut without a word: %q", r.Text)
			}
			if isOmitted := slices.Contains(r.Omitted, "html"); isOmitted == (r.HTML == whole.HTML) || isOmitted && !fit.Omitted {
				t.Fatalf("%d of %d bytes of HTML, and omitted is %v", len(r.HTML), len(whole.HTML), r.Omitted)
			}
		}
		hasMain := slices.ContainsFunc(fitted, func(r api.Result) bool { return r.IsMainResult })
		if size > limit || !hasMain || len(fitted)+fit.Dropped != len(given) {
			t.Fatalf("%d bytes in %d results, %+v, and the main one is there: %t", size, len(fitted), fit, hasMain)
		}
	})
}
