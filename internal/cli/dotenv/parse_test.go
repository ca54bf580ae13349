package dotenv

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const file = `# a comment
A=plain

  export B = spaced out   # a comment
C=pa#ss$word\n
D='single "$A" \n # kept'
E="double \"\\\$A\t\d\n"  # a comment
F="first
second"
G={"json": "é"}
H= # nothing
export=#1
A=later==`
	want := []Entry{
		{"B", "spaced out", 4}, {"C", `pa#ss$word\n`, 5}, {"D", `single "$A" \n # kept`, 6}, {"E", "double \"\\$A\t\\d\n", 7},
		{"F", "first\nsecond", 8}, {"G", `{"json": "é"}`, 10}, {"H", "", 11}, {"export", "#1", 12}, {"A", "later==", 13},
	}
	for _, saved := range []string{file, file + "\n\n ", "\uFEFF" + strings.ReplaceAll(file+"\n", "\n", "\r\n")} {
		got, err := Parse(saved)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}

func TestErrorsNameTheLineAndNotItsContent(t *testing.T) {
	for line, want := range map[string]string{
		"hunter2":         "not NAME=VALUE",
		"B: hunter2":      "not NAME=VALUE",
		"hunter2==":       "not NAME=VALUE",
		" a-hunter2==":    "not NAME=VALUE",
		"hunter2======":   "not NAME=VALUE",
		"B=\"hunter2\nC=": "never closed",
		"B='hunter2'x":    "follows the closing quote",
		"B=hunter2\xff":   "not UTF-8",
		"\xff\xfeB\x00=":  "not UTF-8",
	} {
		_, err := Parse("A='1\n2'\r\n\n" + line)
		if err == nil || !strings.HasPrefix(err.Error(), "line 4: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want line 4 and %q", line, err, want)
		}
	}
}
