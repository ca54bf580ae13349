package image

import (
	"strings"
	"testing"
)

func TestCheckPlace(t *testing.T) {
	for _, place := range []string{
		"/data", "/home/alice/src/app", "/home/user/app", "/tmp/x/app", "/root/app", "/usr/src/app", "/workspace",
		"/var/lib/app", "/a b,c:d",
	} {
		if err := CheckPlace(place); err != nil {
			t.Error(err)
		}
	}
	for reason, places := range map[string][]string{
		"absolute":    {"", "data", "~/data"},
		"too many":    {"/data/", "//data", "/a/../b", "/a/."},
		"NUL":         {"/a\x00b"},
		"4096":        {strings.Repeat("/a", 2049)},
		"255":         {"/" + strings.Repeat("a", 256)},
		"all of":      {"/"},
		"has its own": {"/work", "/work/a", "/proc/1", "/dev/shm", "/sys", "/.sublet/x"},
		"would cover": {"/usr", "/etc", "/bin", "/lib", "/home", "/home/user", "/home/user/.ssh", "/tmp", "/var"},
	} {
		for _, place := range places {
			if err := CheckPlace(place); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%.40q: got %v, want %q", place, err, reason)
			}
		}
	}
}
