package modes

import (
	"strings"
	"testing"
)

func TestUndoesWhatIsLeftOnWhereverTheOutputIsCut(t *testing.T) {
	for output, want := range map[string]string{
		"plain ^[[1mbold^[[0m ^[[2J^[]0;title\a":     "",
		"^[[?1049h^[=^[[?25l^[[?25h^[>^[[?1049l":     "",
		"^[[?1049l^[[?12h":                           "",
		"^[[?1049h^[[?1000;1006h^[[?25l^[[?2004h":    "^[[?1000l^[[?1006l^[[?2004l^[[?25h^[[?1049l",
		"^[[?1h^[=^[[38;5;1m^[[6 q":                  "^[>^[[0 q^[[?1l^[[m",
		"^[[?47h^[[2;20r":                            "^[7^[[r^[8^[[?47l",
		"^[[>4;2m^[[>1u^[[>1u^[[>1u^[[<u":            "^[[<2u^[[>4m",
		"^[[>4;2m^[[>4;m^[[>1u^[[<9u":                "",
		"^[^[[" + strings.Repeat("1", 99) + "^[[?9h": "^[[?9l",
	} {
		raw := []byte(strings.ReplaceAll(output, "^[", "\x1b"))
		for size := 1; size <= len(raw); size++ {
			var tracker Tracker
			for from := 0; from < len(raw); from += size {
				tracker.Watch(raw[from:min(from+size, len(raw))])
			}
			if got := strings.ReplaceAll(tracker.Undo(), "\x1b", "^["); got != want {
				t.Fatalf("%q in parts of %d: got %q, want %q", output, size, got, want)
			}
		}
	}
}
