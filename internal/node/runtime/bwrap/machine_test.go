package bwrap_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	_ "github.com/sublet-sh/sublet/cmd/sublet/inside" // the test binary is the guest too
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/runtime/bwrap"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

var (
	space    ids.Space
	errSpace error
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	space, errSpace = ids.Enter(ids.DefaultFirst)
	os.Exit(m.Run())
}

// TestAsOrdinaryUser runs the other tests again as a made-up user, with and without subordinate ids.
func TestAsOrdinaryUser(t *testing.T) {
	if space.Mode != ids.Root {
		return
	}
	testenv.NeedPrograms(t, "setpriv", "newuidmap")
	for mode, ranges := range map[ids.Mode]string{ids.Subordinate: "tester:1610612736:65536\n", ids.Single: ""} {
		t.Run(string(mode), func(t *testing.T) {
			folder := t.TempDir()
			testenv.Check(t, os.Chmod(filepath.Dir(folder), 0o755))
			const script = `cp "$0" test && printf %s "$1" > subids &&
				{ cat /etc/passwd; echo tester:x:61234:61234::/:/bin/sh; } > passwd &&
				mount --bind passwd /etc/passwd && mount --bind subids /etc/subuid && mount --bind subids /etc/subgid &&
				exec setpriv --reuid 61234 --regid 61234 --clear-groups ./test -test.timeout 5m`
			self, err := os.Executable()
			testenv.Check(t, err)
			command := exec.Command("sh", "-c", script, self, ranges)
			command.Dir = folder
			command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}

// A machine starts real sandboxes, as a server of this process's mode would.
type machine struct {
	*sandbox.Manager
	t    *testing.T
	host *image.Image
	ids  ids.Range
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	testenv.NeedPrograms(t, "bwrap")
	testenv.Need(t, errSpace == nil, "user namespaces")
	folder := t.TempDir()
	mounter, err := rootfs.NewMounter(folder)
	testenv.Check(t, err)
	cgroups := cgroup.Open("sublet-test-"+rand.Text(), cgroup.Limits{MemoryBytes: 1 << 30, Processes: 1000})
	t.Cleanup(cgroups.Close)
	bubblewrap, err := bwrap.Open(mounter, cgroups)
	testenv.Check(t, err)
	m := &machine{t: t, ids: space.Range(0)}
	m.Manager, err = sandbox.Open(sandbox.Config{
		State: state.Folder(folder), Runtime: bubblewrap, Monitor: &capacity.Monitor{}, Network: &network.Service{},
	})
	testenv.Check(t, err)
	t.Cleanup(m.Close)
	m.host, err = image.BuildHost(folder, image.HostOptions{State: folder})
	testenv.Check(t, err)
	if space.Rootless() {
		m.host = m.host.ReadOnly()
		m.ids = m.ids.WithServerID(guestapi.UserID)
	}
	return m
}

// container returns an image with a root of its own, which borrows the host's programs.
func (m *machine) container() *image.Image {
	root := hostFolder(m.t, `mkdir -p usr var/tmp; mkdir -m 700 root; chmod 1777 var/tmp; echo kept > root/file
		for name in bin lib lib64; do ln -s usr/$name $name; done`)
	testenv.Check(m.t, image.Furnish(root, m.ids, image.Defaults{}))
	testenv.Check(m.t, exec.Command("chown", "-hR", fmt.Sprintf("%d:%[1]d", m.ids.Host(0)), root).Run())
	made := m.host.WithRoot("container", []image.Layer{{Path: root, Owned: true}})
	made.Trees = append(made.Trees, image.Tree{At: "/usr", Layers: []image.Layer{{Path: "/usr"}}})
	return made
}

func (m *machine) snapshot(s *sandbox.Sandbox, of *image.Image) *image.Image {
	area := filepath.Join(m.t.TempDir(), "area")
	copier := trees.Copier{From: m.ids, To: m.ids, Skip: func(name string) bool { return !rootfs.IsTree(name) }}
	testenv.Check(m.t, s.WhileFrozen(m.t.Context(), func(scratch *os.File) error {
		return copier.Copy(m.t.Context(), scratch, area)
	}))
	return of.WithSnapshots("snapshot", []string{area}, m.ids)
}

// try takes the first folder for the workspace.
func (m *machine) try(from *image.Image, folders ...runtime.Folder) (*sandbox.Sandbox, error) {
	r := sandbox.Request{Spec: runtime.Spec{
		Image: from, IDs: m.ids, Rootless: space.Rootless(),
		Resources: api.Resources{CPUCount: 1, MemoryMB: 256, DiskMB: 64, MaxProcesses: 100},
	}}
	for i, folder := range folders {
		if i == 0 {
			r.Workspace = &sandbox.Workspace{Folder: folder}
			r.Spec.Places.Work = folder.At
		} else {
			r.Mounts = append(r.Mounts, sandbox.Workspace{Folder: folder})
			r.Spec.Places = r.Spec.Places.With(folder.At)
		}
	}
	s, err := m.Create(m.t.Context(), r)
	if err == nil {
		m.t.Cleanup(s.Close)
	}
	return s, err
}

func (m *machine) create(from *image.Image, folders ...runtime.Folder) *sandbox.Sandbox {
	m.t.Helper()
	s, err := m.try(from, folders...)
	testenv.Check(m.t, err)
	return s
}

// expect runs a script as the sandbox's user, and compares the words that it prints.
func (m *machine) expect(s *sandbox.Sandbox, script, want string) {
	m.t.Helper()
	m.expectAs(s, guestapi.UserName, script, want)
}

func (m *machine) expectAs(s *sandbox.Sandbox, user, script, want string) {
	m.t.Helper()
	log, err := os.Create(filepath.Join(m.t.TempDir(), "log"))
	testenv.Check(m.t, err)
	defer log.Close()
	// refuse prints its command if that succeeds.
	script = `refuse() { if (eval "$1") >/dev/null 2>&1; then echo "allowed: $1"; fi; }` + "\n" + script
	command, err := s.Guest.Prepare(guestapi.Start{
		ID: rand.Text(), Script: script, Cwd: guestapi.WorkDir, User: user, LogCap: 1 << 20,
	})
	testenv.Check(m.t, err)
	testenv.Check(m.t, command.Run(log))
	_, err = command.Wait(func() {})
	testenv.Check(m.t, err)
	output, err := outlog.NewReader(log).Read(0, 1<<16)
	testenv.Check(m.t, err)
	if !slices.Equal(strings.Fields(string(output.Data)), strings.Fields(want)) {
		m.t.Errorf("%s\ngot:\n%s\nwant:\n%s", script, output.Data, want)
	}
}

// hostFolder returns a new folder that a script has filled.
func hostFolder(t *testing.T, script string) string {
	t.Helper()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	testenv.Check(t, err)
	onHost(t, folder, script)
	return folder
}

func onHost(t *testing.T, folder, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func foreign(t *testing.T, at, script string) runtime.Folder {
	t.Helper()
	return runtime.Folder{Path: hostFolder(t, script), At: at, Foreign: true}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if api.CodeOf(err) != api.InvalidArgument || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}
