// Package testenv says what a test needs of the machine. Where that is missing,
// the test is skipped with the reason, except in CI, where it fails.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Need ends the test unless the machine has what is described.
func Need(tb testing.TB, has bool, what string) {
	tb.Helper()
	if has {
		return
	}
	if os.Getenv("CI") != "" {
		tb.Fatalf("CI must provide %s", what)
	}
	tb.Skipf("needs %s", what)
}

// NeedRoot ends the test unless it runs as root.
func NeedRoot(tb testing.TB) {
	tb.Helper()
	Need(tb, os.Geteuid() == 0, "root")
}

// NeedPrograms ends the test unless the programs are on PATH.
func NeedPrograms(tb testing.TB, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		Need(tb, err == nil, program+` on PATH, which "make test" installs`)
	}
}
