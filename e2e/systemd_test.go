package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// needSystemd skips in CI too, whose machine may well have neither.
func needSystemd(t *testing.T) {
	t.Helper()
	if !ownMode().hasSystemd() {
		t.Skip(`needs cgroup v2, systemd and the flag -systemd, which "make test-vm" provides`)
	}
}

// systemctl asks the manager of the user who runs the tests.
func systemctl(t *testing.T, args ...string) string {
	t.Helper()
	if os.Geteuid() != 0 {
		args = append([]string{"--user"}, args...)
	}
	return strings.TrimSpace(string(must(exec.Command("systemctl", args...).Output())(t)))
}

// startByCLI has a command start the server in the background, and returns the folder of the scope that it runs in.
func (s *server) startByCLI(t *testing.T) (scope string) {
	t.Helper()
	equal(t, "the command that starts the server", finish(t, s.cli("run", "--", "echo", "ok")), outcome{stdout: "ok\n"})
	url, _, err := s.state.Server()
	check(t, err)
	s.url, s.Token = url, must(s.state.Token("default"))(t)

	pid := decode[struct{ PID int }](t, string(must(os.ReadFile(s.state.Path("server.json")))(t))).PID
	membership := strings.TrimSpace(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)))(t)))
	scope, inLeaf := strings.CutSuffix(strings.TrimPrefix(membership, "0::"), "/sublet-server")
	if !inLeaf {
		t.Fatalf("the server has no cgroup of its own: %s", membership)
	}
	equal(t, "whether its scope is delegated", systemctl(t, "show", "--value", "--property=Delegate", filepath.Base(scope)), "yes")
	return filepath.Join("/sys/fs/cgroup", scope)
}

func TestServerThatTheCLIStartsGetsACgroupFromSystemd(t *testing.T) {
	needSystemd(t)
	t.Parallel()
	s := newServer(t, ownMode())
	small := api.CreateSandboxRequest{TimeoutS: 900, Resources: api.Resources{MemoryMB: 64}}
	outOfMemory := api.Outcome{Reason: api.ReasonOutOfMemory, LimitReached: api.LimitMemory}

	firstScope := s.startByCLI(t)
	contains(t, finish(t, s.cli("doctor")).stdout, "ok       limits")
	b := s.rent(t, small)
	equal(t, "past the limit", b.exec(t, fill(200)).Outcome, outOfMemory)
	p := b.startWithStdin(t, "echo up; cat; exit 7")
	p.await(t, "up")

	equal(t, "stop", finish(t, s.cli("stop")).status, 0)
	// A reload undoes whatever was done to a cgroup that is not delegated.
	systemctl(t, "daemon-reload")
	secondScope := s.startByCLI(t)

	must(p.send(t, api.Input{Data: "again\n", Close: true}))(t)
	equal(t, "the adopted process", p.wait(t).Outcome, exited(7))
	equal(t, "its output", textOf(p.wait(t)), "up\nagain\n")
	equal(t, "past the limit, once adopted", b.exec(t, fill(200)).Outcome, outOfMemory)
	equal(t, "within it", b.exec(t, fill(16)).Outcome, exited(0))
	equal(t, "past the limit of a new sandbox", s.rent(t, small).exec(t, fill(200)).Outcome, outOfMemory)

	// Systemd removes a scope with its last process, so the figures must be taken before that.
	peak := b.usage(t).PeakMemoryBytes
	if peak == nil || *peak < 60<<20 {
		t.Errorf("the adopted sandbox's usage lacks its peak: %+v", b.usage(t))
	}
	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	equal(t, "the peak, after the end", b.usage(t).PeakMemoryBytes, peak)
	eventually(t, "the first scope is gone", func() bool { return os.IsNotExist(errorOf(os.Stat(firstScope))) })

	contains(t, finish(t, s.cli("stop", "--all")).stdout, "1 sandbox ")
	eventually(t, "the second scope is gone", func() bool { return os.IsNotExist(errorOf(os.Stat(secondScope))) })
	equal(t, "folders and processes at the end", s.folders()+len(s.processes()), 0)
}

func TestServerFindsSystemdWithoutTheSessionsVariables(t *testing.T) {
	needSystemd(t)
	t.Parallel()
	s := newServer(t, ownMode())
	// MCP clients pass on little more than these to "sublet mcp".
	s.prepare = func(c *exec.Cmd) {
		c.Env = slices.DeleteFunc(c.Env, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return name != "HOME" && name != "PATH" && !strings.HasPrefix(name, "SUBLET_")
		})
	}
	s.startByCLI(t)
	equal(t, "past the limit", s.job(t, api.RunJobRequest{Command: fill(200), Resources: api.Resources{MemoryMB: 64}}).Reason, api.ReasonOutOfMemory)
}

func TestSandboxesCannotTakeAllTheTasksThatSystemdAllows(t *testing.T) {
	needSystemd(t)
	t.Parallel()
	scope := newServer(t, ownMode()).startByCLI(t)
	limit := func(file string) (int, bool) {
		content, _ := os.ReadFile(file)
		number, err := strconv.Atoi(strings.TrimSpace(string(content)))
		return number, err == nil
	}
	// A server that is refused a thread dies, so the sandboxes must meet their limit first.
	trees := must(filepath.Glob(filepath.Join(scope, "sublet-????????????", "pids.max")))(t)
	if len(trees) != 1 {
		t.Fatalf("the server's trees: %q", trees)
	}
	together, limited := limit(trees[0])
	equal(t, "whether the sandboxes have a limit together", limited, true)
	above := []string{"/proc/sys/kernel/threads-max"}
	for folder := scope; folder != "/sys/fs/cgroup"; folder = filepath.Dir(folder) {
		above = append(above, filepath.Join(folder, "pids.max"))
	}
	for _, file := range above {
		if most, limited := limit(file); limited && together > most*3/4 {
			t.Errorf("sandboxes may have %d tasks, and %s is %d", together, file, most)
		}
	}
}
