package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// wrap puts a command in front of each of the server's.
func (s *server) wrap(t *testing.T, argv ...string) {
	t.Helper()
	path := must(exec.LookPath(argv[0]))(t)
	s.prepare = func(c *exec.Cmd) { c.Path, c.Args = path, slices.Concat(argv, c.Args) }
}

// inOwnMounts makes the server's commands run after a script, in a mount namespace of their own.
func (s *server) inOwnMounts(script string) {
	s.prepare = func(c *exec.Cmd) {
		c.Path, c.Args = "/bin/sh", append([]string{"sh", "-ec", script + "\n" + `exec "$@"`, "sh"}, c.Args...)
		c.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	}
}

// startOnOverlay starts root's server with its state on an overlay, which cannot be the upper layer of another.
func startOnOverlay(t *testing.T, flags ...string) *server {
	t.Helper()
	needWorld(t) // which has mounts of its own
	folder := asRoot.folder(t)
	mount := exec.Command("sh", "-ec",
		"mkdir lower upper work state; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay state")
	mount.Dir = folder
	check(t, mount.Run())
	t.Cleanup(func() { _ = syscall.Unmount(folder+"/state", syscall.MNT_DETACH) })
	s := newServer(t, asRoot, flags...)
	s.state = state.Folder(folder + "/state")
	s.start(t)
	return s
}

// onMadeUpHost runs the server on a root folder that has only /usr, the tests'
// files, and what the given arguments of bubblewrap add.
func (s *server) onMadeUpHost(t *testing.T, additions ...string) {
	t.Helper()
	argv := []string{"bwrap", "--cap-add", "ALL", "--ro-bind", "/usr", "/usr", "--bind", "/proc", "/proc", "--dev-bind", "/dev", "/dev", "--bind", scratch, scratch}
	for _, folder := range []string{"/bin", "/lib", "/lib64"} {
		if target, err := filepath.EvalSymlinks(folder); err == nil {
			argv = append(argv, "--ro-bind", target, folder)
		}
	}
	s.wrap(t, slices.Concat(argv, []string{"--chmod", "0755", "/", "--dir", "/tmp"}, additions)...)
}

func TestSandboxesStartOnAnOddHost(t *testing.T) {
	t.Parallel()
	s := newServer(t, asRoot)
	// Its /bin and /lib are folders of their own, and its /etc has only a dangling link.
	s.onMadeUpHost(t, "--symlink", "/run/gone", "/etc/resolv.conf")
	s.start(t)
	equal(t, "output", s.job(t, command("[ ! -L /bin ] && whoami")).Output, "user\n")
}

func TestRootFallsBackOnWhatTheMachineCanDo(t *testing.T) {
	t.Parallel()
	s := newServer(t, asRoot)
	// As in a container with no volume, no loop devices and no cgroups.
	s.inOwnMounts(`cd "$(dirname "$SUBLET_STATE")"; mkdir -p lower upper work state; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay state
		mount --bind /dev/null /dev/loop-control; mount -t tmpfs -o ro none /sys/fs/cgroup`)
	report := finish(t, s.cli("doctor"))
	equal(t, "status", report.status, 0)
	contains(t, report.stdout, "limited  system folders  read-only", "limited  disk limit", "limited  limits", "limited  images", "limited  pause")
}

func TestDoctorSaysWhatEachModeCanDo(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		report := finish(t, s.cli("doctor"))
		equal(t, "status", report.status, 0)
		contains(t, report.stdout, "ok       sandbox")
		contains(t, report.stdout, map[mode][]string{
			asRoot:        {"ok       users", "ok       system folders"},
			asSubordinate: {"ok       users", "limited  system folders"},
			asSingle:      {"limited  users", "/etc/subuid", "usermod --add-subuids"},
		}[s.mode]...)
		equal(t, "the running server", s.job(t, command("echo ok")).Output, "ok\n")
	})
}

func TestStartUpAndDoctorNameTheCauseAndTheFix(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	withPath := func(t *testing.T, s *server, bwrap string) {
		folder := s.mode.folder(t)
		if bwrap != "" {
			check(t, os.WriteFile(filepath.Join(folder, "bwrap"), []byte(bwrap), 0o755))
		}
		s.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "PATH="+folder) }
	}
	for name, c := range map[string]struct {
		mode    mode
		arrange func(*testing.T, *server)
		want    []string
	}{
		"no bubblewrap":  {asRoot, func(t *testing.T, s *server) { withPath(t, s, "") }, []string{"apt-get install bubblewrap"}},
		"old bubblewrap": {asRoot, func(t *testing.T, s *server) { withPath(t, s, "#!/bin/sh\necho bubblewrap 0.4.0\n") }, []string{"0.4.0", "0.4.1"}},
		"masked /proc":   {asRoot, func(_ *testing.T, s *server) { s.inOwnMounts("mount --bind /dev/null /proc/uptime") }, []string{"/proc are masked", "systempaths=unconfined"}},
		"too few ids":    {asRoot, func(t *testing.T, s *server) { s.wrap(t, "unshare", "--map-root-user") }, []string{"--first-host-id"}},
		"noexec": {asRoot, func(_ *testing.T, s *server) {
			s.inOwnMounts(`mkdir -p "$SUBLET_STATE"; mount -t tmpfs -o noexec,mode=700 none "$SUBLET_STATE"`)
		}, []string{"noexec"}},
		"no user namespaces": {asSingle, func(_ *testing.T, s *server) {
			// This sets the limit of a namespace of our own, which the host does not share.
			s.prepare = func(c *exec.Cmd) {
				at := slices.Index(c.Args, binary)
				c.Args = slices.Insert(c.Args, at, "bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns")
			}
		}, []string{"user.max_user_namespaces"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, c.mode)
			c.arrange(t, s)
			marker := filepath.Join(filepath.Dir(string(s.state)), "ran")
			for _, args := range [][]string{{"doctor"}, {"serve"}, {"run", "--", "touch", marker}} {
				result := finish(t, s.cli(args...))
				if result.status == 0 {
					t.Errorf("%s succeeded", args[0])
				}
				contains(t, result.stdout+result.stderr, append(c.want, "Cause:", "Fix:")...)
			}
			if _, err := os.Stat(marker); err == nil {
				t.Error("the command ran outside a sandbox")
			}
		})
	}
}

func TestDoctorInsideASeccompFilter(t *testing.T) {
	onlyBubblewrap(t, "a sandbox does not refuse namespaces")
	t.Parallel()
	// A sandbox refuses user namespaces just as a container's default profile does.
	s := newServer(t, ownMode(), "--expose", binary)
	s.start(t)
	result := s.rent(t, api.CreateSandboxRequest{}).exec(t, binary+" doctor")
	equal(t, "outcome", result.Outcome, exited(1))
	contains(t, result.Stdout, "Cause: A seccomp filter", "--privileged")
}

func TestToolchainsShowWithoutTheirCredentials(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := newServer(t, m, "--toolchains")
		home := m.folder(t) // which nobody else can enter
		node := filepath.Join(home, ".nvm/versions/node/v22.0.0")
		for name, content := range map[string]string{
			node + "/bin/node":                   "#!/bin/sh\necho from nvm\n",
			node + "/include/node/node.h":        "",
			node + "/etc/npmrc":                  "hunter2",
			node + "/lib/node_modules/npm/npmrc": "hunter2",
			home + "/.npmrc":                     "hunter2",
			home + "/bin/deploy":                 "hunter2",
		} {
			check(t, os.MkdirAll(filepath.Dir(name), 0o755))
			check(t, os.WriteFile(name, []byte(content), 0o755))
		}
		s.prepare = func(c *exec.Cmd) {
			c.Env = append(c.Env, "HOME="+home, "PATH="+strings.Join([]string{home + "/bin", node + "/bin", "/usr/bin", "/bin"}, ":"))
		}
		s.start(t)
		equal(t, "output", s.job(t, command("node; grep -r hunter2 "+home+"; touch "+node+"/bin/x 2>/dev/null || echo read-only")).Output, "from nvm\nread-only\n")
		lacks(t, startServer(t, m).job(t, command("echo $PATH")).Output, ".nvm", "/go/")
	})
}
