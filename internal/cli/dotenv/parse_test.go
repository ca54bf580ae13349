package dotenv

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestValues(t *testing.T) {
	const file = `# a comment
A=plain

  export B = spaced   # a comment
C=pa#ss$word
D='single "$A" \n # kept'
E="double \"\\\$A\t\d\n"  # a comment
F="first
second"
G=postgres://db/app?a=1&b=2
EMPTY_ONE= # nothing
export=#1
A=later==
export H=value;
I="joined \
up";
J=` + "`it's \"both\"`" + `
PORT=3000
DSN=
`
	want := []Entry{
		{Name: "B", Value: "spaced", Line: 4},
		{Name: "C", Value: "pa#ss$word", Line: 5, KeepsDollar: true},
		{Name: "D", Value: `single "$A" \n # kept`, Line: 6},
		{Name: "E", Value: "double \"\\$A\t\\d\n", Line: 7},
		{Name: "F", Value: "first\nsecond", Line: 8},
		{Name: "G", Value: "postgres://db/app?a=1&b=2", Line: 10},
		{Name: "EMPTY_ONE", Line: 11},
		{Name: "export", Value: "#1", Line: 12},
		{Name: "A", Value: "later==", Line: 13},
		{Name: "H", Value: "value", Line: 14},
		{Name: "I", Value: "joined up", Line: 15},
		{Name: "J", Value: `it's "both"`, Line: 17},
		{Name: "PORT", Value: "3000", Line: 18},
		{Name: "DSN", Line: 19},
	}
	for _, saved := range []string{file, strings.TrimSpace(file), file + "\n\n "} {
		got, err := Parse(saved)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}

func TestErrorsNameTheLineAndNotItsContent(t *testing.T) {
	for line, want := range map[string]string{
		"hunter2":             "not NAME=VALUE",
		"B: hunter2":          "not NAME=VALUE",
		"hunter2==":           "not NAME=VALUE",
		" a-hunter2==":        "not NAME=VALUE",
		"hunter2======":       "not NAME=VALUE",
		"B=\"hunter2\nC=":     "never closed",
		"B='hunter2'x":        "follows the closing quote",
		"B='hunter2'#x":       "follows the closing quote",
		"B=hunter2\xff":       "not UTF-8",
		"B=hunter2 C=other":   "second NAME=",
		"B= C=hunter2":        "second NAME=",
		"B='hunter2'; C=more": "second NAME=",
		"B='hunter2'\u00a0":   "no-break space",
		"\u00a0B=hunter2":     "no-break space",
	} {
		_, err := Parse("A='1\n2'\n\n" + line)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "line 4: ") || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%q: got %v, want line 4 and %q", line, err, want)
		}
	}
}

func TestDoubtfulValueIsRefusedAndSpoilsNoOtherLine(t *testing.T) {
	for want, values := range map[string][]string{
		"would expand a variable": {"${other}", "x$other", `"x$HOME"`, "$lower/x", "$(cat hunter2)", "`cat hunter2`", "\"a`b`\""},
		"curly quotes":            {"“hunter2”", "‘hunter2’", "„hunter2“", "«hunter2»"},
		"no-break space":          {"hunter2\u00a0", "\u200bhunter2", "hunter2\x1b[0m"},
		"at a space":              {"hunter2 // note"},
		"would drop":              {`hunter2"`, `hunter2\`, `$'hunter2'`},
		"one of ;":                {"hunter2;", "hunter2;C=1", "a&b", "<hunter2>"},
		"~ or braces":             {"~/hunter2", "a:~", "{a,b}"},
		"NUL":                     {"'hunter2\x00'"},
	} {
		for _, value := range values {
			entries, err := Parse("A=" + value + "\nother=fine")
			if err != nil {
				t.Fatalf("%q: %v", value, err)
			}
			problem := fmt.Sprint(entries[0].Problem)
			if !strings.Contains(problem, want) || strings.Contains(problem+entries[0].Value, "hunter2") || entries[1].Value != "fine" {
				t.Errorf("%q: got %+v, want %q", value, entries, want)
			}
		}
	}
}

func TestEndOfAWrappedKeyIsNoVariable(t *testing.T) {
	for _, file := range []string{
		"KEY=ZHVtbXktZmlyc3Qt\nbGluZS0=", "export KEY=ZHVtbXktZmlyc3Qt\n  bGlu_S0= \n", "KEY=base64:ZHVtbXk+Zmlyc3Qt\nQUI=",
		"KEY=MR2W23LZFVTGS4TT\nOQWWY2I=", "KEY=dummy\nabc=",
	} {
		if _, err := Parse(file); !strings.HasPrefix(fmt.Sprint(err), "line 2: it may be the end of the value on line 1") {
			t.Errorf("%q: got %v", file, err)
		}
	}
	const key = "KEY=ZHVtbXktZmlyc3Qt\n"
	for _, file := range []string{key + "SMTP_PASS=", key + `DSN=""`, key + "# optional\nDSN=", key + "HOST=", "KEY='quoted'\nabc="} {
		if entries, err := Parse(file); err != nil || len(entries) != 2 {
			t.Errorf("%q: got %v and %v", file, entries, err)
		}
	}
}

// The pieces leave out what this package reads otherwise on purpose: \n, backticks, spaces around "=" and "&" in a URL.
func TestEveryValueIsTheOneThatBashGives(t *testing.T) {
	testenv.NeedPrograms(t, "bash")
	pieces := strings.Split(`x|y1|é| |#|;|'|"|\|$|$B|${B}|=|~|:|/|{|}|,|*|!|?|[|]|%|@|+|-|“|C=|&|(|>`+"|\u00a0|\t|\n", "|")
	lines := rapid.Custom(func(t *rapid.T) string {
		quote := rapid.SampledFrom([]string{"", `"`, "'"}).Draw(t, "quote")
		value := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5).Draw(t, "value"), "")
		return rapid.SampledFrom([]string{"A=", "export A="}).Draw(t, "start") + quote + strings.TrimLeft(value, " \t") + quote +
			rapid.SampledFrom([]string{"", " ", ";", " # note"}).Draw(t, "end")
	})
	var script strings.Builder
	var accepted, want []string
	for seed := range 5000 {
		line := lines.Example(seed)
		entries, err := Parse(line)
		if err != nil || len(entries) != 1 || entries[0].Problem != nil || entries[0].KeepsDollar {
			continue
		}
		accepted = append(accepted, line)
		want = append(want, entries[0].Value)
		fmt.Fprintf(&script, "unset A\n%s\nprintf '%%s\\0' \"$A\"\n", line)
	}
	bash := exec.Command("bash")
	bash.Dir, bash.Env, bash.Stdin = t.TempDir(), []string{"HOME=/home", "B=expanded", "PATH=/none"}, strings.NewReader(script.String())
	output, err := bash.Output()
	got := strings.Split(string(output), "\x00")
	if err != nil || len(got) != len(want)+1 || len(want) < 1000 {
		t.Fatalf("bash gave %d values for %d lines, and %v", len(got)-1, len(want), err)
	}
	for i, line := range accepted {
		if got[i] != want[i] {
			t.Errorf("%q: bash gives %q, and we give %q", line, got[i], want[i])
		}
	}
}
