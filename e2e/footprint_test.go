package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A footprint is what a server holds of the machine.
type footprint struct {
	Folders, Processes, Mounts, Cgroups, LoopDevices int
	// Descriptors leaves out sockets, since idle connections come and go.
	Descriptors int
}

// processes returns the processes in the server's sandboxes, whoever their parent is by now.
func (s *server) processes() (pids []int) {
	// Bubblewrap and the guest have their log open, and commands share the guest's namespace.
	all, _ := filepath.Glob("/proc/[0-9]*")
	link := func(process, name string) string {
		target, _ := os.Readlink(filepath.Join(process, name))
		return target
	}
	// Only root can see their descriptors, and anyone their mounts. An overlay does not name its folders.
	mountsOf := func(process string) string {
		mounts, _ := os.ReadFile(filepath.Join(process, "mountinfo"))
		return string(mounts)
	}
	ofGuests := map[string]bool{}
	if s.mode == asSelf {
		for _, pid := range s.listeningGuests() {
			ofGuests[mountsOf("/proc/"+strconv.Itoa(pid))] = true
		}
		delete(ofGuests, "")
	}
	logs := func(process string) bool {
		if s.mode == asSelf {
			mounts := mountsOf(process)
			return ofGuests[mounts] || strings.Contains(mounts, strings.TrimPrefix(s.state.Path("sandboxes"), scratch)+"/")
		}
		return strings.HasPrefix(link(process, "fd/2"), s.state.Path("sandboxes")+"/")
	}
	namespaces := map[string]bool{}
	for _, process := range all {
		if namespace := link(process, "ns/pid"); logs(process) && namespace != "" && namespace != link("/proc/self", "ns/pid") {
			namespaces[namespace] = true
		}
	}
	for _, process := range all {
		if logs(process) || namespaces[link(process, "ns/pid")] {
			pid, _ := strconv.Atoi(filepath.Base(process))
			pids = append(pids, pid)
		}
	}
	// A shim stands for all of gVisor, which ends with it.
	for _, pid := range slices.Clone(pids) {
		if commandLineOf(pid) == shimCommandLine {
			ofGVisor := descendantsOf(pid)
			pids = slices.DeleteFunc(pids, func(other int) bool { return slices.Contains(ofGVisor, other) })
		}
	}
	return pids
}

func descendantsOf(pid int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, field := range strings.Fields(string(children)) {
			child, _ := strconv.Atoi(field)
			all = append(append(all, child), descendantsOf(child)...)
		}
	}
	return all
}

// listeningGuests asks each sandbox's socket who listens on it.
func (s *server) listeningGuests() (pids []int) {
	sockets, _ := filepath.Glob(s.state.Path("sandboxes/*/guest.sock"))
	for _, socket := range sockets {
		fd, _ := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
		if syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket}) == nil {
			// Until its guest has started, that is the server.
			if peer, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil && isGuest(int(peer.Pid)) {
				pids = append(pids, int(peer.Pid))
			}
		}
		syscall.Close(fd)
	}
	return pids
}

const shimCommandLine = "/sublet-gvisor\x00"

// isGuest is also true of a shim, which stands in for its guest on the host.
func isGuest(pid int) bool {
	return slices.Contains([]string{"/.sublet/guest\x00", shimCommandLine}, commandLineOf(pid))
}

func commandLineOf(pid int) string {
	arguments, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return string(arguments)
}

// monitors counts bubblewrap's own processes: those that are the children of a server, and the others.
func (s *server) monitors(server int) (ours, others int) {
	for _, pid := range s.processes() {
		switch stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); {
		case !strings.Contains(string(stat), "(bwrap)"):
		case strings.Fields(string(stat))[3] == strconv.Itoa(server):
			ours++
		default:
			others++
		}
	}
	return ours, others
}

func (s *server) folders() int {
	folders, _ := os.ReadDir(s.state.Path("sandboxes"))
	return len(folders)
}

// cgroups counts the groups of the server's sandboxes, in each hierarchy that it is in.
func (s *server) cgroups(pid int) (count int) {
	tree := fmt.Sprintf("sublet-%.6x", sha256.Sum256([]byte(s.state)))
	memberships, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// A container may show its own cgroup as the top.
		for _, own := range slices.Compact([]string{strings.TrimSuffix(fields[2], "/sublet-server"), "/"}) {
			groups, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", fields[1], own, tree, "*", "cgroup.procs"))
			count += len(groups)
		}
	}
	return count
}

func (s *server) loopDevices() (count int) {
	devices, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, device := range devices {
		if backing, _ := os.ReadFile(device); strings.Contains(string(backing), s.state.Path("sandboxes")) {
			count++
		}
	}
	return count
}

// settled waits until the server has only the given number of sandboxes, and returns its footprint.
func (s *server) settled(t *testing.T, sandboxes int) (f footprint) {
	t.Helper()
	pid := decode[struct{ PID int }](t, string(must(os.ReadFile(s.state.Path("server.json")))(t))).PID
	var last footprint
	steady := 0
	eventually(t, "the server has settled", func() bool {
		if s.folders() != sandboxes {
			return false // and spare the machine the rest
		}
		time.Sleep(40 * time.Millisecond)
		f = footprint{Folders: s.folders(), Processes: len(s.processes()), Cgroups: s.cgroups(pid)}
		for mount := range strings.Lines(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)))(t))) {
			// Other tests mount disks of their own.
			if !strings.Contains(mount, " "+scratch+"/") || strings.Contains(mount, string(s.state)+"/") {
				f.Mounts++
			}
		}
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
		// Each sandbox is its guest. Bubblewrap stays beside one that has a volume, or whose server has died early.
		ours, others := s.monitors(pid)
		volumes, _ := filepath.Glob(s.state.Path("sandboxes/*/scratch.ext4"))
		if f.Folders != sandboxes || f.Processes != sandboxes+ours+others || ours > len(volumes) || others > sandboxes || steady < 3 {
			return false
		}
		f.LoopDevices = s.loopDevices() // last, since a machine can have thousands
		return f.LoopDevices <= sandboxes
	})
	return f
}
