package guest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestGroupsFollowEveryChangeOfTheFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "group")
	write := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(name string, want ...int) {
		t.Helper()
		if got := groupsOf(name, file); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	write("a:x:1:user\n")
	expect("user", 1)
	write("a:x:2:user\n")
	expect("user", 2)

	time.Sleep(settleTime + 100*time.Millisecond)
	expect("user", 2)
	expect("other")
	expect("user", 2)
	write("a:x:3:user\n")
	expect("user", 3)
}
