package screen

import (
	"strings"
	"testing"
)

func expectShown(t *testing.T, dropped bool, cases map[string]string) {
	t.Helper()
	for output, text := range cases {
		want := Shown{Text: text, Dropped: dropped, HasReturns: strings.Contains(text, ReturnMark)}
		if got := LastState(output); got != want {
			t.Errorf("%.200q gives %+v, want %+v", output, got, want)
		}
	}
}

func TestLastStateLosesNoData(t *testing.T) {
	many := strings.Repeat("line\n", 3*screenRows)
	expectShown(t, false, map[string]string{
		"plain\n\ttext\n":                         "plain\n\ttext\n",
		"one\r\ntwo\r\r\n":                        "one\ntwo\n",
		"amount\r name\n1000\r alice\n":           "amount␍ name\n1000␍ alice\n",
		"bob,25\r,bob,25\r\n":                     "bob,25␍,bob,25\n",
		"a 5%\r\ta 5%\r\ta 5%\r\n":                "a 5%␍\ta 5%␍\ta 5%\n",
		"name,amount\ralice,1000\rbob,25\r":       "name,amount␍alice,1000␍bob,25␍",
		"1,100\r2,200\r3,300\r4,400":              "1,100␍2,200␍3,300␍4,400",
		"a1,1/9,5%\ra2,2/9,6%\ra3,3/9,7%":         "a1,1/9,5%␍a2,2/9,6%␍a3,3/9,7%",
		"10\r20\r30\r40":                          "10␍20␍30␍40",
		"1/2/24 up\r1/2/24 down\r1/2/24 left":     "1/2/24 up␍1/2/24 down␍1/2/24 left",
		"x,1\r\x1b[01;31m\x1b[Ky\x1b[m\x1b[K,2\n": "x,1␍y,2\n",
		"longer\rab":                              "longer␍ab",
		"\x1b[1;31mred\x1b[0m\x1b(B\x1b[?25h":     "red",
		"\x1b]0;title\aa\x1b]8;;url\x1b\\b":       "ab",
		"\x1b]no title\n":                         "no title\n",
		"kept\x1b[H\x1b[2Jnew":                    "kept\nnew",
		"a\x1b[2Cb":                               "a  b",
		"cut\x1b[3":                               "cut",
		"cut\x1b":                                 "cut",
		"\x1b[9A\x1b[9D\bx\x1b[9B":                "x",
		"a\rb\n" + many + "a\rb":                  "a␍b\n" + many + "a␍b",
	})
}

func TestLastStateOfWhatIsRedrawn(t *testing.T) {
	const (
		curlStart = "  0     0    0     0    0     0      0      0 --:--:-- --:--:-- --:--:--     0"
		curlEnd   = "100 10.0M  100 10.0M    0     0  1024k      0  0:00:10  0:00:10 --:--:-- 1030k"
		tqdmStart = "  0%|          | 0/3 [00:00<?, ?it/s]"
		tqdmEnd   = "100%|██████████| 3/3 [00:03<00:00,  1.00s/it]"
		gitEnd    = "Receiving objects: 100% (2/2), 1.2 KiB | 1 MiB/s, done.\n"
	)
	expectShown(t, true, map[string]string{
		"\r" + curlStart + "\r" + curlEnd + "\n":                                  curlEnd + "\n",
		"\r" + tqdmStart + "\r" + tqdmEnd + "\n":                                  tqdmEnd + "\n",
		"\r" + tqdmStart + "\r" + strings.Repeat(" ", 40) + "\rnext":              "next",
		"\r" + tqdmStart + "WARNING\n\r" + tqdmStart + "\r" + tqdmEnd:             tqdmStart + "WARNING\n" + tqdmEnd,
		"Receiving objects:  50% (1/2)\rReceiving objects: 100% (2/2)\r" + gitEnd: gitEnd,
		"\x1b[?25l ━ 0/9 kB\r\x1b[2K \x1b[32m━━\x1b[0m 9/9 kB\n\x1b[?25h":         " ━━ 9/9 kB\n",
		"⠙\x1b[1G\x1b[0K⠹\x1b[1G\x1b[0Kadded 1 package\n":                         "added 1 package\n",
		"\r  1,024   1%  1MB/s\r  9,216 100%  2MB/s\n":                            "  9,216 100%  2MB/s\n",
		"[1/3] a.c\r[2/3] main.c\r[3/3] z.c\r":                                    "[3/3] z.c",
		"Step 1\rStep 2\rStep 3\rFailed\n":                                        "Step 3␍Failed\n",
		"|\r/\r-\r\\":                                                             "\\",
		" 10%\r 50%\r100%\ndone\n":                                                "100%\ndone\n",
		"longer\r\x1b[Kab":                                                        "ab",
		"longer\rab\x1b[K":                                                        "ab",
		"longer\n\x1b[Aab\n":                                                      "ab\n",
		"longer\x1b[2K\x1b[1Gé✓":                                                  "é✓",
		"wait |\b/\b-\bok":                                                        "wait ok",
		"a 1%\nb 1%\n\x1b[2Aa 9%\n\x1b[2Kb done\n":                                "a 9%\nb done\n",
		"a\nb\nc\n\x1b[2F\x1b[Jd\n":                                               "a\nd\n",
	})
}

func FuzzLastState(f *testing.F) {
	f.Add(strings.Repeat("\x1b[65535Cx\n", 100))
	f.Add("a,1\r \r\rb 2\rb 3\r")
	f.Fuzz(func(t *testing.T, output string) {
		output = strings.ToValidUTF8(output, "")
		got := LastState(output)
		if len(got.Text) > 3*len(output) || strings.ContainsAny(got.Text, "\r\x1b") {
			t.Errorf("%q gives %q", output, got.Text)
		}
		printable := strings.NewReplacer("\r", "", ReturnMark, "", " ", "")
		isLost := printable.Replace(got.Text) != printable.Replace(output)
		if isLost && !got.Dropped && !strings.ContainsAny(output, "\b\x1b") {
			t.Errorf("%q silently gives %q", output, got.Text)
		}
	})
}
