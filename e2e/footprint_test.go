package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A footprint is what a server holds of the machine.
type footprint struct {
	Folders, Processes, Mounts int
	// Descriptors leaves out sockets, since idle connections come and go.
	Descriptors int
}

// processes returns the processes in the server's sandboxes, whoever their parent is by now.
func (s *server) processes() (pids []int) {
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, table := range tables {
		mounts, _ := os.ReadFile(table)
		if strings.Contains(string(mounts), filepath.Base(filepath.Dir(string(s.state)))+"/state/sandboxes/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(table)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *server) folders() int {
	folders, _ := os.ReadDir(s.state.Path("sandboxes"))
	return len(folders)
}

// settled waits until the server has only the given number of sandboxes, and returns its footprint.
func (s *server) settled(t *testing.T, sandboxes int) (f footprint) {
	t.Helper()
	pid := decode[struct{ PID int }](t, string(must(os.ReadFile(s.state.Path("server.json")))(t))).PID
	var last footprint
	steady := 0
	eventually(t, "the server has settled", func() bool {
		f = footprint{Folders: s.folders(), Processes: len(s.processes())}
		f.Mounts = strings.Count(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)))(t)), "\n")
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			// The database opens more connections under load, up to a bound.
			if target, _ := os.Readlink(descriptor); !strings.HasPrefix(target, "socket:") && !strings.Contains(target, "sublet.db") {
				f.Descriptors++
			}
		}
		if steady++; f != last {
			steady, last = 0, f
		}
		// Each sandbox is bubblewrap and the guest.
		return f.Folders == sandboxes && f.Processes == 2*sandboxes && steady >= 10
	})
	return f
}
