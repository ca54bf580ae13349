package mask

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

// A model masks slowly and plainly: it tries every form at every place, as a regular expression.
type model struct {
	forms           []form
	whole, unclosed []*regexp.Regexp
}

func newModel(secrets []Secret) (m model) {
	for _, secret := range secrets {
		for _, f := range formsOf(secret) {
			whole, unclosed := "", ""
			for i := len(f.text) - 1; i >= 0; i-- {
				character, gap := regexp.QuoteMeta(f.text[i:i+1]), ""
				if f.wraps && (f.lineEnds == nil || slices.Contains(f.lineEnds, i+1)) {
					gap = fmt.Sprintf(`[\r\n]{0,%d}`, maxGap)
				}
				if i == len(f.text)-1 {
					whole = character
				} else {
					whole, unclosed = character+gap+whole, character+gap+"(?:"+unclosed+")?"
				}
			}
			m.forms = append(m.forms, f)
			m.whole, m.unclosed = append(m.whole, regexp.MustCompile("^"+whole)), append(m.unclosed, regexp.MustCompile("^"+unclosed+"$"))
		}
	}
	return m
}

// shown returns how much of a match is its lead, which stays.
func shown(f form, match string) (n int) {
	for i := range match {
		if isBreak(match[i]) && len(match[:i])-strings.Count(match[:i], "\n")-strings.Count(match[:i], "\r") <= f.lead {
			n = i + 1
		}
	}
	return n
}

// mask returns the output for text. Unless text is complete, it stops where a secret may have begun.
func (m model) mask(text string, complete bool) string {
	var spans []Span
	hold := len(text)
	for start := range text {
		for i, f := range m.forms {
			if text[start] != f.text[0] {
				continue
			}
			if match := m.whole[i].FindString(text[start:]); match != "" {
				spans = append(spans, Span{start + shown(f, match), start + len(match), f.name})
			} else if !complete && m.unclosed[i].MatchString(text[start:]) {
				hold = min(hold, start+shown(f, text[start:]))
			}
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(a.From-b.From, b.To-a.To, cmp.Compare(a.Name, b.Name)) })
	out, done, last := "", 0, ""
	for _, span := range spans {
		if span.From < hold && span.To > done {
			if span.From >= done {
				out += text[done:span.From] + Mark(span.Name)
			} else if span.Name != last {
				out += Mark(span.Name)
			}
			done, last = span.To, span.Name
		}
	}
	return out + text[done:max(done, hold)]
}

// shapes make some values into ones that have parts.
var shapes = []string{"%s", "%s", "%s", "a://b:%s@Y", `{"token":%q}`, "a=b pwd='%s'"}

// With so few letters, secrets overlap each other and themselves.
func drawCase(t *rapid.T) (secrets []Secret, text string) {
	letters := rapid.RuneFrom([]rune("aaab6Y /\n\r"))
	least := rapid.SampledFrom([]int{1, 4, 12, 36}).Draw(t, "least length")
	var forms []form
	for i, value := range rapid.SliceOfN(rapid.StringOfN(letters, least, least+8, -1), 1, 3).Draw(t, "values") {
		value = fmt.Sprintf(rapid.SampledFrom(shapes).Draw(t, "shape"), value)
		secrets = append(secrets, Secret{Name: fmt.Sprint("s/", i), Value: []byte(value)})
		forms = append(forms, formsOf(secrets[i])...)
	}
	for range rapid.IntRange(1, 6).Draw(t, "pieces") {
		text += rapid.StringOfN(letters, 0, 10, -1).Draw(t, "filler")
		if forms == nil {
			continue
		}
		piece := rapid.SampledFrom(forms).Draw(t, "form").text
		piece = piece[:max(0, len(piece)-rapid.SampledFrom([]int{0, 0, 0, 1, 5}).Draw(t, "cut"))]
		for range rapid.IntRange(0, 3).Draw(t, "breaks") {
			at := rapid.IntRange(0, len(piece)).Draw(t, "at")
			piece = piece[:at] + strings.Repeat("\n", rapid.SampledFrom([]int{1, 2, maxGap, maxGap + 1}).Draw(t, "gap")) + piece[at:]
		}
		text += piece
	}
	return secrets, text
}

func TestMasksAsTheModelDoesHoweverTheTextIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets, text := drawCase(t)
		set, m := NewSet(secrets), newModel(secrets)
		want := m.mask(text, true)
		if got := set.Mask(text); got != want {
			t.Fatalf("%q at once is %q, want %q", text, got, want)
		}
		var stream Stream
		got := ""
		for written := 0; written < len(text); {
			next := min(len(text), written+rapid.IntRange(1, 60).Draw(t, "write"))
			got, written = got+string(stream.Write(set, []byte(text[written:next]))), next
			if want := m.mask(text[:written], false); got != want {
				t.Fatalf("%q so far is %q, want %q", text[:written], got, want)
			}
		}
		if got += string(stream.Flush(set)); got != want {
			t.Fatalf("%q as a stream is %q, want %q", text, got, want)
		}
	})
}
