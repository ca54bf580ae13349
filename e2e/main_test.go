// Package e2e tests the built binary through real servers, sandboxes and clients.
//
// Run as root, the tests cover all three ways to run a server: as root, and as an
// ordinary user with and without subordinate ids. That user exists only in the
// mount namespaces of its own processes. Run by anyone else, they cover that user.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

var (
	// scratch is a folder that every user can enter. It holds all that the tests write.
	scratch string
	// binary is the sublet under test.
	binary string
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so many can share few processors.
	_ = flag.Set("test.parallel", "12")
	flag.Parse()
	syscall.Umask(0o022)
	status, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func run(m *testing.M) (status int, err error) {
	if scratch, err = os.MkdirTemp("", "sublet-e2e-"); err != nil {
		return 0, err
	}
	defer removeAll(scratch)
	if err := os.Chmod(scratch, 0o755); err != nil {
		return 0, err
	}
	binary = filepath.Join(scratch, "bin", "sublet")
	build := exec.Command("go", "build", "-o", binary, "../cmd/sublet")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return 0, err
	}
	if err := writeAccounts(); err != nil {
		return 0, err
	}
	defer stopSharedServers()
	return m.Run(), nil
}

// removeAll also removes what belongs to an ordinary user's subordinate ids.
func removeAll(folder string) {
	if os.RemoveAll(folder) != nil {
		_ = exec.Command("unshare", "--map-auto", "--map-root-user", "rm", "-rf", folder).Run()
	}
}
