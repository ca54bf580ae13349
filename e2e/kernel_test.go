package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// compile builds a C program in the sandbox, as ./main.
func (b box) compile(t *testing.T, compiler, source string) {
	t.Helper()
	testenv.NeedPrograms(t, compiler)
	must(b.write(t, "main.c", source))(t)
	b.sh(t, compiler+" -static -o main main.c")
}

// churn keeps 26 MB alive, and makes garbage of many times the sandbox's memory.
const churn = `public class Churn {
	public static void main(String[] arguments) {
		byte[][] alive = new byte[260][];
		for (int i = 0; i < 10000; i++) alive[i % alive.length] = new byte[100_000];
		System.out.println(Runtime.getRuntime().maxMemory() <= 128 << 20);
	}
}`

func TestRuntimesSeeTheSandboxsMemory(t *testing.T) {
	testenv.NeedPrograms(t, "java", "javac", "busybox", "free", "/usr/bin/node")
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Resources: api.Resources{MemoryMB: 256}})
		must(b.write(t, "Churn.java", churn))(t)
		equal(t, "Java's heap fits", b.sh(t, "java -XX:TieredStopAtLevel=1 Churn.java"), "true\n")
		for _, user := range b.users() {
			for _, question := range []string{
				`free -b | awk '/^Mem/ {print $2}'`,
				`busybox free -b | awk '/^Mem/ {print $2}'`,
				`echo $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE)))`,
				`cat /sys/fs/cgroup/memory.max`,
				byKernel(`cat /sys/fs/cgroup/memory/memory.limit_in_bytes`, // gVisor has only version 2
					`echo $(($(awk '/^MemTotal/ {print $2}' /proc/meminfo) << 10))`),
			} {
				equal(t, user+": "+question, b.shAs(t, user, question), "268435456\n")
			}
		}
		equal(t, "Node", b.sh(t, `/usr/bin/node -p 'os.totalmem() + " " + process.constrainedMemory()'`), "268435456 268435456\n")
		if underGVisor() {
			equal(t, "by its cgroup's path", b.sh(t, `cat /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max`), "268435456\n")
		} else if hasUnifiedHierarchy(t) {
			equal(t, "by the mount table", b.sh(t, `cat $(awk '/ - cgroup2 / {print $5}' /proc/self/mountinfo)$(sed -n s/^0:://p /proc/self/cgroup)/memory.max`), "268435456\n")
		}
	})
}

func TestMemoryInUseShows(t *testing.T) {
	testenv.NeedPrograms(t, "python3", "free")
	eachBox(t, func(t *testing.T, b box) {
		holder := b.start(t, `exec python3 -c 'import time; held = b"x" * (80 << 20); time.sleep(600)'`)
		b.sh(t, `until [ $(free -m | awk '/^Mem/ {print $3}') -ge 80 ]; do sleep 0.05; done`)
		must(holder.kill(t, "KILL"))(t)
		b.sh(t, `until [ $(cat /sys/fs/cgroup/memory.current) -lt $((40 << 20)) ]; do sleep 0.05; done`)
	})
}

func TestProgramsSeeTheSandboxsProcessors(t *testing.T) {
	testenv.NeedPrograms(t, "lscpu", "taskset")
	testenv.Need(t, runtime.NumCPU() > 1, "two processors")
	eachMode(t, func(t *testing.T, m mode) {
		// A call can name a number only where a cgroup enforces it.
		s := startServer(t, m, "--spares", "0", "--cpu-count", "1")
		b, next := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{})
		for _, question := range []string{
			"nproc", "getconf _NPROCESSORS_ONLN", "grep -c ^processor /proc/cpuinfo", `lscpu | awk '/^CPU\(s\)/ {print $2}'`,
			`awk '{print $1 / $2}' /sys/fs/cgroup/cpu.max`,
		} {
			equal(t, question, b.sh(t, question), "1\n")
		}
		if underGVisor() {
			return // whose processors are its own, and not some of the host's
		}
		const online, allowed = "cat /sys/devices/system/cpu/online", "grep Cpus_allowed_list /proc/self/status"
		own, other := b.sh(t, online), next.sh(t, online)
		if own == other {
			t.Errorf("both sandboxes were given processor %s", own)
		}
		equal(t, "its affinity", b.sh(t, `taskset -cp $$ | awk '{print $NF}'`), own)
		contains(t, string(must(os.ReadFile("/proc/self/status"))(t)), b.sh(t, allowed))
		equal(t, "one that it has set", b.sh(t, "taskset -c "+strings.TrimSpace(other)+` sh -c 'taskset -cp $$' | awk '{print $NF}'`), other)
	})
}

func TestSandboxWithAllProcessorsSeesThem(t *testing.T) {
	testenv.NeedPrograms(t, "lscpu")
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "nproc", b.sh(t, "nproc"), strconv.Itoa(runtime.NumCPU())+"\n")
		contains(t, b.sh(t, "lscpu"), "On-line CPU(s) list")
		// gVisor's /sys is the sandbox's own, and so root's.
		for _, user := range byKernel(b.users(), []string{"user"}) {
			equal(t, "what "+user+" can change", b.shAs(t, user, "find /sys /proc/meminfo /proc/cgroups -writable ! -type l"), "")
		}
	})
}

// allocator opens a file with the given flags, and prints what posix_fallocate and then stat say.
const allocator = `#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
int main(int count, char **arguments) {
	int fd = open(arguments[1], atoi(arguments[2]), strcmp(arguments[1], "sealed") ? 0644 : 0444);
	int failure = posix_fallocate(fd, atoll(arguments[3]), atoll(arguments[4]));
	struct stat file = {0};
	fstat(fd, &file);
	printf("%s %lld", failure ? strerror(failure) : "ok", (long long)file.st_size);
}`

func TestFallocateWorksUnderMusl(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.compile(t, "musl-gcc", allocator)
		b.sh(t, "echo kept >old; mkfifo pipe; truncate -s 2M holes; truncate -s 2G /dev/shm/holes")
		const create = os.O_RDWR | os.O_CREATE
		for _, c := range []struct {
			file           string
			flags          int
			offset, length int64
			want           string
		}{
			{"new", create, 0, 3 << 20, "ok 3145728"},
			{"new", os.O_WRONLY, 0, 10, "ok 3145728"},
			{"old", os.O_WRONLY, 100, 23, "ok 123"},
			{"holes", os.O_RDWR, 0, 2 << 20, "ok 2097152"},
			{"far", create, 1 << 40, 10, "ok 1099511627786"},
			{"/dev/shm/holes", os.O_RDWR, 0, 2 << 30, "No space left on device 2147483648"},
			{"/dev/shm/new", create, 0, 1 << 20, "ok 1048576"},
			{"/dev/shm/new", create, 0, 2 << 30, "No space left on device 1048576"},
			{"old", os.O_RDONLY, 0, 200, "Bad file descriptor 123"},
			{"missing", os.O_RDWR, 0, 200, "Bad file descriptor 0"},
			{"old", os.O_RDWR, 0, 0, "Invalid argument 123"},
			{"old", os.O_RDWR, 1 << 62, 1 << 62, "File too large 123"},
			{"pipe", os.O_RDWR, 0, 200, "Invalid seek 0"},
			{"/dev/null", os.O_RDWR, 0, 200, "No such device 0"},
			{"/proc/self/comm", os.O_RDWR, 0, 200, "No such device 0"},
		} {
			call := fmt.Sprintln("./main", c.file, c.flags, c.offset, c.length)
			equal(t, call, b.sh(t, call), c.want)
		}
		equal(t, "the old content", b.sh(t, `tr -d '\0' <old`), "kept\n")
		equal(t, "the disk is taken", b.sh(t, "echo $(($(stat -c '%b * %B >= %s &&' new holes) 1))"), "1\n")
		if b.sandbox.Features.RootUser {
			equal(t, "a file that is created read-only", b.sh(t, fmt.Sprint("./main sealed ", create, " 0 10")), "ok 10")
		}
	})
}

func TestCallsOfFallocateThatWaitCostTheGuestNoThreads(t *testing.T) {
	onlyBubblewrap(t, "the guest answers no calls")
	testenv.NeedPrograms(t, "python3")
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	threads := b.sh(t, `python3 -c '
import os, threading
start = threading.Barrier(100)
def allocate(name):
    file = os.open(name, os.O_WRONLY | os.O_CREAT)
    start.wait()
    os.posix_fallocate(file, 0, 2 << 20)
for n in range(100): threading.Thread(target=allocate, args=[str(n)]).start()
' && test $(find -size 2M | wc -l) = 100 && ls /proc/1/task | wc -l`)
	if must(strconv.Atoi(strings.TrimSpace(threads)))(t) > 40 {
		t.Errorf("the guest has %s threads", threads)
	}
}

func TestPauseAndKillEndALongFallocate(t *testing.T) {
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	testenv.Need(t, b.sandbox.Features.Pause, "a cgroup freezer")
	const begun, cutShort = "until test -s %s; do :; done", "echo $(($(stat -c '%%b * %%B < 2 << 30' %s)))"
	paused := b.start(t, "fallocate -l 2G paused")
	b.sh(t, fmt.Sprintf(begun, "paused"))
	must(b.PauseSandbox(t.Context(), b.InSandbox))(t)
	b.resume(t)
	equal(t, "its status", *paused.wait(t).ExitCode, 0)
	equal(t, "its length", b.sh(t, "stat -c %s paused; rm paused"), "2147483648\n")
	b.sh(t, "fallocate -l 2G killed & "+fmt.Sprintf(begun, "killed")+"; kill -KILL $!; wait")
	equal(t, "a call that is killed", b.sh(t, fmt.Sprintf(cutShort, "killed")), "1\n")
}

func TestFallocateTakesNothingOfADiskThatIsTooSmall(t *testing.T) {
	t.Parallel()
	s, _ := onSmallDisk(t, inAFile(256), "--min-free-disk", "32MiB", "--spares", "0")
	b := s.rent(t, api.CreateSandboxRequest{})
	contains(t, b.exec(t, "fallocate -l 300M big").Stderr, "No space left")
	equal(t, "its blocks", b.sh(t, "stat -c %b big"), "0\n")
}

func TestUserHasWhatAContainerGives(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	const setting = "/proc/sys/net/ipv4/ip_unprivileged_port_start"
	before := must(os.ReadFile(setting))(t)
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "port 80 and a ping", b.sh(t, `python3 -c '
import socket
print(socket.create_server(("", 80)).getsockname()[1])
ping = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
ping.sendto(b"\x08\0\0\0\0\0\0\x01echo", ("127.0.0.1", 0))
print(ping.recv(64)[8:].decode())'`), "80\necho\n")
		equal(t, "the host's setting", must(os.ReadFile(setting))(t), before)
		if underGVisor() {
			return // which has no /dev/mqueue
		}
		equal(t, "a message queue", b.sh(t, `python3 -c '
import ctypes, os
ctypes.CDLL("librt.so.1").mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None)
print(*os.listdir("/dev/mqueue"))'`), "queue\n")
		equal(t, "a neighbour's queues", b.job(t, command("ls /dev/mqueue")).Output, "")
		if b.sandbox.Features.RootUser {
			equal(t, "chroot", b.shAs(t, "root", `python3 -c 'import os; os.chroot("/dev/mqueue"); print(*os.listdir("/"))'`), "queue\n")
		}
	})
}

func TestSandboxOutlivesTheRemovalOfWork(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		b.rollBack(t, b.snapshot(t)) // so that it lies in a lower layer
		b.shAs(t, b.users()[len(b.users())-1], "rm -r /work")
		over := s.rent(t, api.CreateSandboxRequest{SnapshotID: b.snapshot(t), Workspace: "w"})
		for _, b := range []box{b, over} {
			equal(t, "the next command", b.sh(t, "touch file; pwd; stat -c '%U %a' ."), "/work\nuser 755\n")
		}
	})
}

func TestEachStartHasItsOwnBootID(t *testing.T) {
	const file = "/proc/sys/kernel/random/boot_id"
	eachBox(t, func(t *testing.T, b box) {
		first := must(b.read(t, file))(t).Content
		equal(t, "for a command", b.sh(t, "grep -Ex '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}' "+file), first)
		must(b.PauseSandboxWith(t.Context(), api.PauseSandboxRequest{InSandbox: b.InSandbox, Keep: "files"}))(t)
		must(b.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: b.InSandbox}))(t)
		second, hosts := must(b.read(t, file))(t).Content, string(must(os.ReadFile(file))(t))
		if first == second || first == hosts || second == hosts {
			t.Errorf("the ids are %q and then %q, and the host's is %q", first, second, hosts)
		}
	})
}

func TestOnlyHarmlessFilesOfProcCanBeRead(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		pid := strings.TrimSpace(b.sh(t, "sleep 600 >/dev/null 2>&1 & echo $!; ln -s /proc/1/task/1 thread"))
		for _, path := range []string{"/proc/version", "/proc/sys/kernel/hostname", "/proc/mounts", "/proc/net/route", "/proc/" + pid + "/cgroup", "/sys/devices/system/cpu/possible"} {
			want, got := b.sh(t, "cat "+path), must(b.read(t, path))(t)
			equal(t, path, got.Content, want)
			equal(t, "more of it", got.More, false)
			body := must(b.DownloadFile(t.Context(), api.DownloadFileRequest{AtPath: b.at(path), Mask: true}))(t)
			equal(t, "a download", string(must(io.ReadAll(body))(t)), want)
			body.Close()
		}
		for _, user := range b.users() {
			for _, folder := range []string{"/proc/self/", "/proc/thread-self/", "/proc/1/net/../", "thread/", "/proc/" + pid + "/"} {
				for _, name := range []string{"environ", "cmdline", "mem", "maps", "auxv", "syscall", "fd/1", "fdinfo/1"} {
					at := api.AtPath{InSandbox: b.InSandbox, Path: folder + name, User: user}
					if content, err := b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: at}); err == nil {
						t.Errorf("%s read %s: %.100q", user, at.Path, content.Content)
					}
				}
			}
			at := api.AtPath{InSandbox: b.InSandbox, Path: "/proc/self/comm", User: user}
			if _, err := b.WriteFile(t.Context(), api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: at}, Content: "x"}); err == nil {
				t.Errorf("%s wrote %s", user, at.Path)
			}
		}
	})
}

// hinder runs a program under a filter. With "old" that refuses a flag as Linux 5.18 does,
// and with "taken" it has the one listener that a process can have, as under some container runtimes.
const hinder = `#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **arguments) {
	int old = !strcmp(arguments[1], "old");
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_seccomp, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 24), BPF_JUMP(BPF_JMP | BPF_JSET, old ? 1 << 5 : 0, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {6, filter};
	int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, old ? 0 : SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
	if (listener < 0) return 1;
	fcntl(listener, F_SETFD, 0);
	execv(arguments[2], arguments + 2);
}`

func TestSandboxWorksWhereTheGuestCannotAnswerEveryCall(t *testing.T) {
	onlyBubblewrap(t, "the guest answers no calls")
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "gcc", "free", "python3")
	t.Parallel()
	wrapper := filepath.Join(asRoot.folder(t), "hinder")
	compile := exec.Command("gcc", "-x", "c", "-o", wrapper, "-")
	compile.Stdin = strings.NewReader(hinder)
	equal(t, "compiling", finish(t, compile), outcome{})
	for hindrance, plainFallocate := range map[string]string{"old": "0\n", "taken": "1\n"} {
		t.Run(hindrance, func(t *testing.T) {
			s := newServer(t, asRoot, "--spares", "0", "--cpu-count", "1", "--memory-mb", "256")
			s.wrap(t, wrapper, hindrance)
			s.start(t)
			b := s.rent(t, api.CreateSandboxRequest{})
			equal(t, "its size", b.sh(t, `nproc; free -m | awk '/^Mem/ {print $2}'`), "1\n256\n")
			equal(t, "fallocate's status", b.sh(t, "fallocate -l 1M plain; echo $?"), plainFallocate)
			equal(t, "glibc's", b.sh(t, `python3 -c 'import os; os.posix_fallocate(3, 0, 5000)' 3>file; stat -c %s file`), "5000\n")
			if hasUnifiedHierarchy(t) {
				testenv.NeedPrograms(t, "java")
				heap := b.sh(t, `java -XX:+PrintFlagsFinal -version | awk '$2 == "MaxHeapSize" {print ($4 <= 128 * 2 ^ 20)}'`)
				equal(t, "Java's heap fits", heap, "1\n")
			}
		})
	}
}

func hasUnifiedHierarchy(t *testing.T) bool {
	return bytes.Contains(must(os.ReadFile("/proc/self/cgroup"))(t), []byte("0::"))
}
