package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

// The ways in which bubblewrap itself can be unusable.
var (
	ErrMissing = errors.New("bubblewrap (bwrap) is not installed")
	ErrTooOld  = errors.New("bubblewrap 0.4.1 or later is needed")
)

var oldestVersion = []int{0, 4, 1}

// OwnCopy is where root may put a copy of bwrap for Sublet. AppArmor attaches a profile by a program's
// path, and Ubuntu's for /usr/bin/bwrap denies the guest the capabilities that it has in its sandbox.
const OwnCopy = "/usr/libexec/sublet/bwrap"

// Find returns the path and the version of the bwrap on PATH, or of its [OwnCopy].
func Find() (path, version string, err error) {
	if path, err = exec.LookPath("bwrap"); err != nil {
		return "", "", ErrMissing
	}
	path = preferCopy(path, OwnCopy)
	output, err := exec.Command(path, "--version").Output()
	if err != nil {
		return "", "", fmt.Errorf("running %s --version: %w", path, err)
	}
	_, _ = fmt.Sscanf(string(output), "bubblewrap %s", &version)
	if !isSupported(version) {
		return "", "", fmt.Errorf("%w, and %s is version %q", ErrTooOld, path, version)
	}
	return path, version, nil
}

// preferCopy passes over a copy that differs, which would lack the fixes of an upgrade.
func preferCopy(original, duplicate string) string {
	copied, err := os.ReadFile(duplicate)
	if err != nil {
		return original
	}
	if current, err := os.ReadFile(original); err != nil || !bytes.Equal(current, copied) {
		return original
	}
	return duplicate
}

func isSupported(version string) bool {
	numbers := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &numbers[0], &numbers[1], &numbers[2]) // what is missing stays 0
	return slices.Compare(numbers, oldestVersion) >= 0
}
