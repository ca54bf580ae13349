package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// needOwnNamespaces comes before any probe that would harm a host whose namespaces it shared.
func (b box) needOwnNamespaces(t *testing.T) {
	t.Helper()
	for _, namespace := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		link := "/proc/self/ns/" + namespace
		if b.sh(t, "readlink "+link) == must(os.Readlink(link))(t)+"\n" {
			t.Fatalf("the sandbox shares the host's %s namespace", namespace)
		}
	}
}

func TestSandboxHasEveryNamespaceAndNoPrivilege(t *testing.T) {
	onlyBubblewrap(t, "programs may make namespaces, and the host's view is tested instead")
	eachBox(t, func(t *testing.T, b box) {
		b.needOwnNamespaces(t)
		const none, roots = "0000000000000000", "00000000000404fb"
		bounding := map[bool]string{true: roots, false: none}[b.sandbox.Features.RootUser]
		for _, user := range b.users() {
			held := map[string]string{"user": none, "root": roots}[user]
			equal(t, user+"'s status", b.shAs(t, user, `grep -E '^(Cap...|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs`),
				strings.Join([]string{none, held, held, bounding, none, "1", "2\n"}, " "))
			for _, forbidden := range []string{"unshare --user true", "mount -t tmpfs x /tmp", "hostname other", "mknod /tmp/disk b 8 0", "test -w /proc/sys/kernel/core_pattern"} {
				equal(t, user+": "+forbidden, b.shAs(t, user, forbidden+" 2>/dev/null || echo refused"), "refused\n")
			}
		}
	})
}

func TestOnlyHarmlessDevicesCanBeOpened(t *testing.T) {
	onlyBubblewrap(t, "every device is the sandbox's own")
	eachBox(t, func(t *testing.T, b box) {
		const devices = "/dev/full /dev/null /dev/pts /dev/random /dev/tty /dev/urandom /dev/zero\n"
		equal(t, "the mounts that allow devices", b.sh(t, `cut -d' ' -f5,6 /proc/self/mountinfo | grep -v nodev | cut -d' ' -f1 | sort | xargs`), devices)
		equal(t, "the mounts that allow set-id programs", b.sh(t, `grep -vc nosuid /proc/self/mountinfo || true`), "0\n")
	})
}

func TestSandboxRunsOnUnprivilegedHostIDs(t *testing.T) {
	onlyBubblewrap(t, "the host sees only gVisor's processes, which another test looks at")
	testenv.NeedRoot(t)
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{})
		b.start(t, "echo up; exec sleep 600").await(t, "up")
		var uids []int
		for _, pid := range s.processes() {
			// Bubblewrap has the guest's id, for the moment that it stays.
			content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if _, status, found := strings.Cut(string(content), "\nUid:"); found {
				uids = append(uids, must(strconv.Atoi(strings.Fields(status)[0]))(t))
			}
		}
		slices.Sort(uids)
		equal(t, "the host uids of the guest and the command", slices.Compact(uids), map[mode][]int{
			asRoot:        {0x7000_0000, 0x7000_0000 + 1000},
			asSubordinate: {firstSubordinate, firstSubordinate + 1000},
			asSingle:      {testUID},
		}[m])
	})
}

func TestNothingOfTheServerOrANeighbourShows(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := newServer(t, m)
		inherited := must(os.Open(os.DevNull))(t)
		defer inherited.Close()
		s.prepare = func(c *exec.Cmd) {
			c.Env, c.ExtraFiles = append(c.Env, "LEAKED=from-the-server"), []*os.File{7: inherited}
		}
		s.start(t)
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		s.rent(t, api.CreateSandboxRequest{}).sh(t, "touch /work/theirs /tmp/theirs ~/theirs /dev/shm/theirs; sleep 600 &")

		b := s.rent(t, api.CreateSandboxRequest{})
		ofTheHost := byKernel("/sys/{block,bus,class,dev,firmware,kernel,module} /sys/fs/cgroup/{cgroup.procs,tasks,sublet*}",
			"/sys/{block,bus,firmware,module}/* /sys/fs/cgroup/sublet*")
		for _, user := range b.users() {
			lacks(t, b.shAs(t, user, "env; cat /proc/*/environ 2>/dev/null; true"), "from-the-server", "SUBLET")
			equal(t, "descriptors", b.shAs(t, user, "ls /proc/self/fd"), "0\n1\n2\n3\n")
			equal(t, "processes", b.shAs(t, user, "ps -eo comm="), "guest\nps\n")
			equal(t, "files", b.shAs(t, user, "find /work /tmp /home/user /dev/shm /opt /mnt -mindepth 1; grep -v ':[*]:::::::$' /etc/shadow; ls -d "+ofTheHost+" "+scratch+" 2>/dev/null; true"), "")
			equal(t, "people", b.shAs(t, user, `awk -F: '$3 >= 1000 && $3 < 65534 {print $1}' /etc/passwd`), "user\n")
			// gVisor has an interface even where that leads nowhere.
			equal(t, "interfaces with an address", b.shAs(t, user, `awk '{print $NF}' /proc/net/if_inet6 | grep -vx lo; tail -n +2 /proc/net/route | cut -f1`), byKernel("", "eth0\neth0\n"))
			contains(t, b.shAs(t, user, "(: </dev/tcp/127.0.0.1/"+port+") 2>&1; true"), "Connection refused")
		}
	})
}

func TestCommandsCannotReachTheGuest(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.needOwnNamespaces(t)
		for _, user := range b.users() {
			// URG is the one signal that has a handler, during which the others must stay harmless.
			const signals = "for i in {1..2000}; do kill -URG 1; kill -TERM 1; done 2>/dev/null; for signal in $(seq 64); do kill -$signal 1; done; kill -9 -1"
			must(b.try(t, api.ExecRequest{Command: api.Command{User: user, Cmd: signals}}))(t)
			equal(t, user+" afterwards", b.shAs(t, user, "echo ok"), "ok\n")
			equal(t, user+" in /proc/1", b.shAs(t, user, "for f in mem environ exe fd/0 root/etc/passwd; do head -c1 /proc/1/$f; done 2>&1 | grep -c 'Permission denied'"), "5\n")
		}
	})
}

// withSystemFolder starts a root server on whose host /libx32 is a system folder of our own making.
func withSystemFolder(t *testing.T, modes map[string]os.FileMode) (b box, system string) {
	t.Helper()
	s := newServer(t, asRoot)
	system = s.mode.folder(t)
	check(t, os.Chmod(system, 0o755))
	for name, mode := range modes {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(system, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(system, name), []byte(name+"\n"), mode))
	}
	s.onMadeUpHost(t, "--bind", system, "/libx32")
	s.start(t)
	b = s.rent(t, api.CreateSandboxRequest{})
	testenv.Need(t, b.sandbox.Features.WritableSystem, "id-mapped mounts")
	return b, system
}

func TestRootChangesOnlyItsOwnCopyOfTheSystem(t *testing.T) {
	t.Parallel()
	b, system := withSystemFolder(t, map[string]os.FileMode{"folder/file": 0o644, "other": 0o644})
	equal(t, "its own", b.shAs(t, "root", "cd /libx32; touch new /etc/new && mv folder moved && rm other && ls"), "moved\nnew\n")
	equal(t, "a neighbour's", b.job(t, command("ls /libx32; test ! -e /etc/new || echo etc")).Output, "folder\nother\n")
	equal(t, "the host's", must(filepath.Glob(system+"/*"))(t), []string{system + "/folder", system + "/other"})
}

func TestFilesThatOnlyTheHostsRootCanReadStayHidden(t *testing.T) {
	t.Parallel()
	b, _ := withSystemFolder(t, map[string]os.FileMode{"private": 0o640, "public": 0o644})
	equal(t, "as root", b.shAs(t, "root", "cd /libx32; echo more >>public; chmod 644 private 2>/dev/null; cat private public 2>&1; true"),
		"cat: private: Permission denied\npublic\nmore\n")
}
