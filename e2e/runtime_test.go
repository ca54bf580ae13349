package e2e

import (
	"flag"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var isolation = flag.String("isolation", string(api.IsolationBubblewrap),
	"with gvisor, every sandbox and job that names no isolation gets that one")

// defaultIsolationVariable is set in the binary, so that it holds for every project of every server, whoever starts it.
const defaultIsolationVariable = "github.com/sublet-sh/sublet/internal/control/project.defaultIsolation"

// underGVisor reports whether the whole suite runs with gVisor as its default.
func underGVisor() bool { return *isolation == string(api.IsolationGVisor) }

// gvisorFolder is beside sublet only if all servers are to find sublet-gvisor.
func gvisorFolder() string {
	if underGVisor() {
		return filepath.Join(scratch, "bin")
	}
	return filepath.Join(scratch, "gvisor")
}

var gvisorProgram = sync.OnceValues(func() (string, error) {
	program := filepath.Join(gvisorFolder(), "sublet-gvisor")
	if _, err := os.Stat(program); err == nil {
		return program, nil // from before the tests entered their world
	}
	return program, runBuild(program, exec.Command("../scripts/build-gvisor", program))
})

// needGVisor builds sublet-gvisor, once. It skips the test for a user without subordinate ids.
func needGVisor(t *testing.T, m mode) {
	t.Helper()
	switch m {
	case asSingle:
		t.Skip("gVisor needs subordinate ids")
	case asSelf:
		ranges, _ := os.ReadFile("/etc/subuid") // there may be none
		has := strings.Contains("\n"+string(ranges), "\n"+must(user.Current())(t).Username+":")
		testenv.Need(t, has, "subordinate ids")
		testenv.NeedPrograms(t, "newuidmap")
	}
	must(gvisorProgram())(t)
}

// newGVisorServer is newServer for a server that can give gVisor to the calls that ask for it.
func newGVisorServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	needGVisor(t, m)
	s := newServer(t, m, flags...)
	s.findsGVisor = true
	return s
}

// startGVisorServer is startServer for such a server.
func startGVisorServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	s := newGVisorServer(t, m, flags...)
	s.start(t)
	return s
}

// sharedGVisorServer is sharedServer for such a server.
func sharedGVisorServer(t *testing.T, m mode) *server {
	t.Helper()
	needGVisor(t, m)
	return sharedKind{mode: m, findsGVisor: !underGVisor()}.server(t)
}

// eachGVisorMode is eachMode for the modes that can have gVisor.
func eachGVisorMode(t *testing.T, test func(*testing.T, mode)) {
	t.Parallel()
	for _, m := range modes() {
		if m != asSingle {
			t.Run(string(m), func(t *testing.T) {
				t.Parallel()
				test(t, m)
			})
		}
	}
}

// onlyBubblewrap skips the test under gVisor, and says what is different there.
func onlyBubblewrap(t *testing.T, difference string) {
	t.Helper()
	if underGVisor() {
		t.Skip("under gVisor, " + difference)
	}
}

// byKernel returns what a test expects under the suite's isolation.
func byKernel[T any](bubblewrap, gvisor T) T {
	if underGVisor() {
		return gvisor
	}
	return bubblewrap
}

// askKernel prints gVisor's first words, or nothing on the host's kernel, whose log no sandbox can read.
const askKernel = `dmesg 2>/dev/null | grep -o -m1 'Starting gVisor' || true`

func TestSandboxesAndJobsRunOnTheKernelOfTheirIsolation(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := sharedGVisorServer(t, m).newProject(t, allGrants...)
		words := map[api.Isolation]string{api.IsolationGVisor: "Starting gVisor\n", api.IsolationBubblewrap: ""}
		words[""] = words[api.Isolation(*isolation)]
		for named, want := range words {
			b := s.rent(t, api.CreateSandboxRequest{Isolation: named})
			equal(t, "a sandbox with isolation "+string(named), b.sh(t, askKernel), want)
			job := s.job(t, api.RunJobRequest{Command: askKernel, Isolation: named})
			equal(t, "a job with isolation "+string(named), job.Output, want)
		}
		got := finish(t, s.cli("run", "--", "sh", "-c", askKernel))
		equal(t, "sublet run", got.stdout, words[""])
	})
}
