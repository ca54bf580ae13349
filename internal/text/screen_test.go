package text

import (
	"strings"
	"testing"
)

func TestLastStateIsWhatATerminalShows(t *testing.T) {
	many := strings.Repeat("line\n", 3*screenRows)
	for output, want := range map[string]string{
		"plain\n\ttext\n":                          "plain\n\ttext\n",
		"one\r\ntwo\r\r\n":                         "one\ntwo\n",
		" 10%\r 50%\r100%\ndone\n":                 "100%\ndone\n",
		"50%\r":                                    "50%",
		"longer\rab":                               "abnger",
		"longer\r\x1b[Kab":                         "ab",
		"longer\x1b[2K\x1b[1Gé✓":                   "é✓",
		"wait |\b/\b-\bok":                         "wait ok",
		"\x1b[1;31mred\x1b[0m\x1b(B\x1b[?25h":      "red",
		"\x1b]0;title\aa\x1b]8;;url\x1b\\b":        "ab",
		"a 1%\nb 1%\n\x1b[2Aa 9%\n\x1b[2Kb done\n": "a 9%\nb done\n",
		"a\nb\nc\n\x1b[2F\x1b[Jd\n":                "a\nd\n",
		"kept\x1b[H\x1b[2Jnew":                     "kept\nnew",
		"a\x1b[2Cb":                                "a  b",
		"cut\x1b[3":                                "cut",
		"cut\x1b":                                  "cut",
		"\x1b[9A\x1b[9D\bx\x1b[9B":                 "x",
		many + "a\rb":                              many + "b",
	} {
		if got := LastState(output); got != want {
			t.Errorf("%.80q gives %.80q, want %.80q", output, got, want)
		}
	}
}

func FuzzLastState(f *testing.F) {
	f.Add(strings.Repeat("\x1b[65535Cx\n", 100))
	f.Fuzz(func(t *testing.T, output string) {
		output = strings.ToValidUTF8(output, "")
		if got := LastState(output); len(got) > 2*len(output) || strings.ContainsAny(got, "\r\x1b") {
			t.Errorf("%q gives %q", output, got)
		}
	})
}
