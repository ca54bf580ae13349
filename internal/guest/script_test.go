package guest

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFinalCommandFollowsItsGrammar(t *testing.T) {
	const plainWords = `(?:[^;&|<>()$'"\\\n\x60]|\$\w|'[^']*'|"(?:[^"$\\\x60]|\$\w)*")*`
	grammar := regexp.MustCompile(`^(?:(?:cd|export|source|\.) ` + plainWords + `&& *)*([\w./~]` + plainWords + `)$`)
	piece := rapid.SampledFrom([]string{
		"a", "cd a &&", "cd", "export ", "source ", ". ", " ", "&&", "/", "~", "$a", "'", `"`, `"$a;"`,
		"'$('", "é", "\xff", "$", "&", ";", "|", "<", ">", "(", ")", `\`, "\n", "\t", "`", "-",
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			script, want := strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), ""), ""
			if match := grammar.FindStringSubmatch(script); match != nil {
				want = match[1]
			}
			if got := finalCommand(script); got != want {
				t.Fatalf("%q: got %q, want %q", script, got, want)
			}
		}
	})
}
