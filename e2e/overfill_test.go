package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// waysToFillMemory are Python programs that each take size bytes. Many do so within one system call.
var waysToFillMemory = map[string]string{
	"one allocation": `held = b"x" * size`,
	"threads": `held = []
for _ in range(16): threading.Thread(target=lambda: held.append(zero.read(size // 16))).start()`,
	"MAP_POPULATE": `held = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
for page in range(0, size, 4096): held[page] = 1`,
	"readv":  `held = untouched(); os.readv(zero.fileno(), [held])`,
	"preadv": `held = untouched(); os.preadv(zero.fileno(), [held], 0)`,
	"getrandom": `held = untouched(); address = ctypes.addressof(ctypes.c_char.from_buffer(held)); done = 0
while done < size: done += libc.getrandom(ctypes.c_void_p(address + done), ctypes.c_size_t(size - done), 0)`,
	"shared pages":       `held = mmap.mmap(-1, size); zero.readinto(held)`,
	"a memfd, written":   `os.writev(os.memfd_create("m"), [bytes(1 << 20)] * (size >> 20))`,
	"a memfd, allocated": `os.posix_fallocate(os.memfd_create("m"), 0, size)`,
	"a memfd, copied": `holes = os.memfd_create("h"); os.ftruncate(holes, size)
os.sendfile(os.memfd_create("m"), holes, 0, size)`,
	"a memfd, by ranges": `holes = os.memfd_create("h"); os.ftruncate(holes, size)
copy = os.memfd_create("m")
while os.copy_file_range(holes, copy, size): pass`,
	"System V": `libc.shmat.restype = ctypes.c_void_p
segment = libc.shmget(0, ctypes.c_size_t(size), 0o600); address = libc.shmat(segment, None, 0)
libc.shmctl(segment, 0, None); ctypes.memset(address, 1, size)`,
}

const (
	beforeFilling = `import ctypes, mmap, os, resource, socket, threading, time
libc, zero, size = ctypes.CDLL(None), open("/dev/zero", "rb", 0), 800 << 20
untouched = lambda: mmap.mmap(-1, size, mmap.MAP_PRIVATE)
`
	// fillBuffers takes the memory in the kernel.
	fillBuffers = `resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
held, done = [], 0
while done < size:
    held.append(socket.socketpair())
    for end in held[-1]: done += end.send(bytes(200_000), socket.MSG_DONTWAIT)`
)

func TestEveryWayToFillMemoryCostsOnlyTheCommand(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachGVisorMode(t, func(t *testing.T, m mode) {
		// With few processes, the limit of the host's cgroup is well below what each program takes.
		b := sharedGVisorServer(t, m).rent(t, api.CreateSandboxRequest{
			Isolation: api.IsolationGVisor, Resources: api.Resources{MemoryMB: 96, MaxProcesses: 32},
		})
		bystander := b.startWithStdin(t, "cat")
		fills := func(way, program string) {
			result, err := b.try(t, api.ExecRequest{
				Command: api.Command{Cmd: "exec python3 -"}, Stdin: beforeFilling + program + "\ntime.sleep(20)",
			})
			if err != nil || result.Reason != api.ReasonOutOfMemory || result.LimitReached != api.LimitMemory {
				t.Errorf("%s: %+v, %v", way, result, err)
			}
			equal(t, "after "+way, b.exec(t, fill(32)).Outcome, exited(0))
		}
		for way, program := range waysToFillMemory {
			fills(way, program)
		}
		fills("sockets' buffers", fillBuffers)
		equal(t, "a bystander", bystander.output(t, api.OutputQuery{}).Running, true)
	})
}
