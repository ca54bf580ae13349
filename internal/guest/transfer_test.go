package guest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

func TestWildcardsMatchAsInAShell(t *testing.T) {
	root := filepath.Join(t.TempDir(), "a[b]")
	for _, name := range []string{"dir/one", "dir/.hidden", "-option", "file"} {
		file := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string][]string{
		"*":       {"./-option", "dir", "file"},
		"*/":      {"dir/"},
		"d?r/./*": {"dir/./one"},
		"dir/.h*": {"dir/.hidden"},
		"*/one":   {"dir/one"},
		"none*":   {"none*"},
		"[":       {"["},
	} {
		got := expandWords([]guestapi.Word{{Text: pattern, Pattern: pattern}}, "/home", root)
		if !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", pattern, got, want)
		}
	}
	got := expandWords([]guestapi.Word{{InHome: true}, {Text: "/f*", Pattern: "/f*", InHome: true}}, root, "/")
	if want := []string{root, root + "/file"}; !slices.Equal(got, want) {
		t.Errorf("in the home folder: %q, want %q", got, want)
	}
}
