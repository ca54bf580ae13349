package bwrap

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSupportedVersions(t *testing.T) {
	for version, want := range map[string]bool{
		"": false, "unknown": false, "0.3.3": false, "0.4.0": false,
		"0.4.1": true, "0.6.1": true, "0.10": true, "0.11.0-1": true, "1.0.0": true,
	} {
		if got := isSupported(version); got != want {
			t.Errorf("%q: got %t", version, got)
		}
	}
}

func TestOnlyAnExactCopyIsPreferred(t *testing.T) {
	folder := t.TempDir()
	for name, content := range map[string]string{"bwrap": "new", "same": "new", "stale": "old"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{"same": "same", "stale": "bwrap", "missing": "bwrap"} {
		if got := preferCopy(filepath.Join(folder, "bwrap"), filepath.Join(folder, name)); filepath.Base(got) != want {
			t.Errorf("with the copy %q: got %s", name, got)
		}
	}
}
