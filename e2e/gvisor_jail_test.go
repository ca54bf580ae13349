package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var withGVisor = api.CreateSandboxRequest{Isolation: api.IsolationGVisor}

func processStatus(pid int) map[string]string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	status := map[string]string{}
	for line := range strings.Lines(string(content)) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.Join(strings.Fields(value), " ")
	}
	return status
}

func TestNoProcessOfGVisorIsTheHostsRoot(t *testing.T) {
	testenv.NeedRoot(t)
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		b := s.rent(t, withGVisor)
		b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: "echo up; sleep 600", User: "root"}}).await(t, "up")
		id := map[mode]int{asRoot: 0x7000_0000, asSubordinate: firstSubordinate}[m]
		ids := fmt.Sprintf("%d %[1]d %[1]d %[1]d", id)
		shim := s.guests()[0]
		names := ""
		for _, pid := range append(descendantsOf(shim), shim) {
			name, status := commandLineOf(pid), processStatus(pid)
			score, err := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid))
			if err != nil || strings.HasPrefix(status["State"], "Z") {
				continue // it has ended
			}
			names += name
			equal(t, fmt.Sprintf("%.20q: its ids, groups, filter and score", name),
				[]string{status["Uid"], status["Gid"], status["Groups"], status["NoNewPrivs"], status["Seccomp"], string(score)},
				[]string{ids, ids, "", "1", "2", "1000\n"})
			for _, namespace := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
				own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, namespace))
				if own == must(os.Readlink("/proc/self/ns/"+namespace))(t) {
					t.Errorf("%.20q shares the host's %s namespace", name, namespace)
				}
			}
		}
		for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", shim)))(t) {
			const overrideAndTrace = "0000000000080002"
			equal(t, "the shim's capabilities", processStatus(must(strconv.Atoi(thread.Name()))(t))["CapPrm"], overrideAndTrace)
		}
		contains(t, b.exec(t, "echo >/dev/null && sudo touch /dev/file").Stderr, "Read-only file system")
		contains(t, names, "runsc-sandbox", "runsc-gofer", shimCommandLine)
	})
}
