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
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

var (
	// scratch is a folder that every user can enter. It holds all that the tests write.
	scratch string
	// binary is the sublet under test.
	binary string

	prebuilt = flag.String("prebuilt", "", "take the programs sublet and fetch from this `folder`, for a machine without Go")
	detect   = flag.Bool("detect-races", false, "build sublet with the race detector, whose reports fail the soak")
	systemd  = flag.Bool("systemd", false, "the machine has cgroup v2, and systemd serves this user: every limit must be enforced")
)

// So that no other goroutine gets the main thread, whose namespaces stand for the process's.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	// Enough to use the processors while some tests wait. More would only starve each other.
	_ = flag.Set("test.parallel", strconv.Itoa(min(3*runtime.NumCPU(), 12)))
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
	if *onlyCore {
		if err := selectCore(); err != nil {
			return 0, err
		}
	}
	if scratch = os.Getenv(scratchVariable); scratch != "" {
		binary = filepath.Join(scratch, "bin", "sublet")
		if err := enterWorld(); err != nil {
			return 0, err
		}
		return runTests(m), nil
	}
	if scratch, err = os.MkdirTemp("", "sublet-e2e-"); err != nil {
		return 0, err
	}
	defer removeAll(scratch)
	if err := os.Chmod(scratch, 0o755); err != nil {
		return 0, err
	}
	if binary, err = buildSublet(); err == nil {
		err = writeAccounts()
	}
	if err != nil {
		return 0, err
	}
	if _, err := exec.LookPath("ip"); err == nil && os.Geteuid() == 0 {
		return runInWorld()
	}
	return runTests(m), nil
}

func runTests(m *testing.M) int {
	defer testenv.StopPostgres()
	defer stopSharedServers()
	return m.Run()
}

// buildSublet builds sublet like a release, with the guest embedded.
func buildSublet() (string, error) {
	program := filepath.Join(scratch, "bin", "sublet")
	command := exec.Command("../scripts/build", program)
	if *detect {
		command.Args = append(command.Args, "-race")
	}
	if underGVisor() {
		if _, err := gvisorProgram(); err != nil {
			return "", err
		}
		command.Args = append(command.Args, "-ldflags=-X "+defaultIsolationVariable+"="+*isolation)
	}
	return program, runBuild(program, command)
}

func build(name, source string) (string, error) {
	program := filepath.Join(scratch, "bin", name)
	return program, runBuild(program, exec.Command("go", "build", "-o", program, source))
}

// runBuild runs the command that writes program, or takes the prebuilt one of that name.
func runBuild(program string, command *exec.Cmd) error {
	if *prebuilt != "" {
		// A copy, since tests link to it and run it as other users.
		command = exec.Command("install", "-D", filepath.Join(*prebuilt, filepath.Base(program)), program)
	}
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return command.Run()
}

var fetchProgram = sync.OnceValues(func() (string, error) { return build("fetch", "./testdata/fetch") })

// removeAll also removes what belongs to an ordinary user's subordinate ids.
func removeAll(folder string) {
	if os.RemoveAll(folder) != nil {
		_ = exec.Command("unshare", "--map-auto", "--map-root-user", "rm", "-rf", folder).Run()
	}
}
