package e2e

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestNoSocketOfTheHostOrANeighbourShows(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachServer(t, func(t *testing.T, s *server) {
		named, abstract := filepath.Join(s.mode.folder(t), "socket"), fmt.Sprint("@sublet-test-", os.Getpid(), s.mode)
		for _, address := range []string{named, abstract} {
			defer must(net.Listen("unix", address))(t).Close()
		}
		s.rent(t, api.CreateSandboxRequest{}).start(t, `python3 -c '
import ctypes, socket, time
assert ctypes.CDLL(None).shmget(0, 4096, 0o666) >= 0
a = socket.socket(socket.AF_UNIX); a.bind("\0theirs"); a.listen()
b = socket.create_server(("", 8000)); print("up"); time.sleep(600)'`).await(t, "up")

		b := s.rent(t, api.CreateSandboxRequest{})
		for _, user := range b.users() {
			equal(t, user+" connected to", b.shAs(t, user, `python3 - `+named+` `+abstract+` @theirs <<'END'
import socket, sys
print([a for a in sys.argv[1:] if socket.socket(socket.AF_UNIX).connect_ex(a.replace("@", "\0")) == 0], socket.socket().connect_ex(("localhost", 8000)) == 0)
END`), "[] False\n")
			equal(t, "sockets, and shared memory", b.shAs(t, user, "find /run /tmp /dev /.sublet -type s; tail -qn +2 /proc/net/tcp /proc/net/unix /proc/sysvipc/shm | grep -v -e guest.sock -e @sublet-sudo; true"), "")
		}
	})
}

func TestNothingSetuidIsUsableOnTheHost(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		owner := b.users()[len(b.users())-1]
		b.shAs(t, owner, "cp /usr/bin/id raised; chmod 6755 raised")
		equal(t, "inside", b.sh(t, "./raised -u"), "1000\n")
		equal(t, "the state folder, which is the only way to it", must(os.Stat(string(s.state)))(t).Mode().Perm(), fs.FileMode(0o700))
		if stat, _ := must(os.Stat(s.state.Path("workspaces/" + s.project.ProjectID + "/w/raised")))(t).Sys().(*syscall.Stat_t); stat.Uid == 0 {
			t.Error("the file belongs to the host's root")
		}
		for _, from := range [][]string{{"sandbox", "cp", b.SandboxID + ":"}, {"workspace", "cp", "w:"}} {
			out := filepath.Join(s.mode.folder(t), "out")
			equal(t, "status", finish(t, s.cli(append(from, out, "--project", s.project.ProjectID)...)).status, 0)
			equal(t, "a copy's mode", must(os.Stat(out+"/raised"))(t).Mode(), fs.FileMode(0o755))
		}
	})
}

func TestWorkspaceCopiesLeadNowhereOutside(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		host := s.mode.folder(t)
		check(t, os.WriteFile(host+"/private", []byte("of the host"), 0o666))
		s.job(t, api.RunJobRequest{Workspace: "w", Command: "mkfifo pipe; ln -s " + host + " folder; ln -s " + host + "/private file; ln -s ../../../admin.token token"})
		at := func(path string) api.WorkspaceArchiveRequest {
			return api.WorkspaceArchiveRequest{InWorkspace: api.InWorkspace{InProject: s.project, Name: "w"}, Path: path}
		}
		for _, entry := range []tar.Header{
			{Name: "folder/planted", Size: 1},
			{Name: "../planted", Size: 1},
			{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../../../admin.token"},
			{Name: "hard", Typeflag: tar.TypeLink, Linkname: host + "/private"},
		} {
			contains(t, fmt.Sprint(errorOf(s.UploadWorkspace(t.Context(), at("."), tarOf(t, entry)))), strings.TrimSuffix(entry.Name, "/planted"))
		}
		for _, path := range []string{"file", "token", "folder/private", "..", "pipe"} {
			lacks(t, s.http(t, "GET", "/v1/projects/"+s.project.ProjectID+"/workspaces/w/archive?path="+path, "").body, "of the host", s.admin(t).Token)
		}
		must(s.UploadWorkspace(t.Context(), at("."), tarOf(t, tar.Header{Name: "file", Size: 1, Mode: 0o644}, tar.Header{Name: "pipe", Size: 1, Mode: 0o644})))(t)
		equal(t, "a link and a FIFO are replaced", s.job(t, api.RunJobRequest{Workspace: "w", Command: "stat -c %F file pipe"}).Output, "regular file\nregular file\n")
		equal(t, "the host's folder", must(filepath.Glob(host+"/*"))(t), []string{host + "/private"})
		equal(t, "the host's file", string(must(os.ReadFile(host+"/private"))(t)), "of the host")
	})
}

// guests returns the pids of the server's guests.
func (s *server) guests() []int {
	return slices.DeleteFunc(s.processes(), func(pid int) bool { return !isGuest(pid) })
}

// suspend stops a process, and returns once the signal has reached each of its threads.
func suspend(t *testing.T, pid int) {
	t.Helper()
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	eventually(t, "the process has stopped", func() bool {
		return !slices.ContainsFunc(must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)))(t), func(file string) bool {
			status, _ := os.ReadFile(file)
			return !strings.Contains(string(status), "T (stopped)")
		})
	})
}

func TestStalledGuestCostsOnlyItsOwnSandbox(t *testing.T) {
	testenv.NeedRoot(t)
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		stalled := s.rent(t, api.CreateSandboxRequest{})
		p := stalled.start(t, "echo up; sleep 600")
		p.await(t, "up")
		suspend(t, s.guests()[0])
		waiting := make(chan error)
		go func() { waiting <- errorOf(stalled.read(t, "file")) }()

		equal(t, "a neighbour", s.job(t, command("echo ok")).Output, "ok\n")
		equal(t, "its earlier output", textOf(p.output(t, api.OutputQuery{})), "up\n")
		equal(t, "terminating it", must(s.TerminateSandbox(t.Context(), stalled.InSandbox))(t).State, api.StateTerminated)
		refused(t, <-waiting, api.SandboxEnded)
		s.settled(t, 0)
	})
}

func TestGuestThatSendsGarbageCostsOnlyItsOwnSandbox(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	socket := must(filepath.Glob(s.state.Path("sandboxes/*/guest.sock")))(t)[0]
	impostor := must(net.Listen("unix", filepath.Join(s.mode.folder(t), "impostor")))(t)
	defer impostor.Close()
	check(t, os.Rename(impostor.Addr().String(), socket))
	must(b.write(t, "file", "which uses up the one open connection"))(t)

	frame := func(text string) string { return string([]byte{0, 0, byte(len(text) >> 8), byte(len(text))}) + text }
	for _, garbage := range []string{"", "\xff\xff\xff\xff", frame("junk"), frame(strings.Repeat("[", 60_000)), frame(`{"file":{"size":-5}}`) + "\xff\xff\xff\xff"} {
		go func() {
			if conn, err := impostor.Accept(); err == nil {
				_, _ = conn.Read(make([]byte, 4096))
				_, _ = conn.Write([]byte(garbage))
				conn.Close()
			}
		}()
		refused(t, errorOf(b.read(t, "file")), api.SandboxEnded)
	}
	equal(t, "a neighbour", s.job(t, command("echo ok")).Output, "ok\n")
	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	s.settled(t, 0)
	lacks(t, s.log(), "panic")
}

func TestCompilersAndDebuggersWorkUnderTheFilter(t *testing.T) {
	testenv.NeedPrograms(t, "gcc", "gdb", "git", "python3", "node")
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	for _, user := range b.users() {
		contains(t, b.shAs(t, user, `set -e; cd $(mktemp -d)
			echo 'int answer(void) { return 42; } int main(void) { return answer() - 42; }' >a.c
			gcc -g a.c; gdb -batch -ex 'break answer' -ex run -ex finish ./a.out
			git init -q; git add a.c; git -c user.name=a -c user.email=a@example.com commit -qm committed; git log --oneline
			python3 -c 'import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-7]))'
			node -e 'new (require("worker_threads").Worker)("console.log(require(\"child_process\").execSync(\"echo from-a-worker\") + \"\")", {eval: true})'`),
			"Value returned is $1 = 42", "committed", "[7]", "from-a-worker")
	}
}
