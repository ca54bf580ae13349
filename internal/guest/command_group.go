package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A commandGroup is the cgroup, in gVisor's own kernel, of all processes but the guest.
// The host's cgroup cannot tell them apart, and holds the sandbox as a whole.
type commandGroup struct {
	folder                                       *os.File
	freezer, events, processEvents, processCount *os.File
}

// openCommandGroup returns nil unless the guest runs on gVisor. Commands see the group, read-only, at the usual place.
func openCommandGroup() (*commandGroup, error) {
	if !onGVisor {
		return nil, nil //nolint:nilnil // the server passes the files of the host's cgroup
	}
	const place, folder = "/sys/fs/cgroup", "/sys/fs/cgroup/commands"
	// With nsdelegate, root cannot change the group's limits through a cgroup namespace of its own.
	if err := unix.Mount("cgroup2", place, "cgroup2", 0, "nsdelegate"); err != nil {
		return nil, err
	}
	c := &commandGroup{}
	err := errors.Join(
		os.WriteFile(place+"/cgroup.subtree_control", []byte("+pids +memory +cpu"), 0), os.Mkdir(folder, 0o755))
	open := func(name string, flag int) (file *os.File) {
		if err == nil {
			file, err = os.OpenFile(folder+"/"+name, flag, 0)
		}
		return file
	}
	c.folder = open(".", os.O_RDONLY)
	c.freezer, c.events = open("cgroup.freeze", os.O_RDWR), open("cgroup.events", os.O_RDONLY)
	c.processEvents, c.processCount = open("pids.events", os.O_RDONLY), open("pids.current", os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	// The writable mount stays beneath, where only those descriptors reach it.
	// Some programs look at the top, and others, such as Podman, at the path that /proc/self/cgroup gives.
	return c, errors.Join(os.Mkdir(folder+"/commands", 0o755),
		unix.Mount(folder, place, "", unix.MS_BIND, ""),
		unix.Mount("", place, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		unix.Mount(place, folder, "", unix.MS_BIND, ""))
}

// limit sets the limit on processes. The others it only shows, for programs that size themselves by them.
func (c *commandGroup) limit(given *guestapi.Limits) (err error) {
	const period = 100_000
	for name, value := range map[string]string{
		"pids.max":   strconv.Itoa(given.Processes),
		"memory.max": strconv.FormatInt(given.Size.MemoryBytes, 10),
		"cpu.max":    fmt.Sprint(runtime.NumCPU()*period, " ", period),
	} {
		err = errors.Join(err, os.WriteFile(descriptorPath(c.folder)+"/"+name, []byte(value), 0))
	}
	return err
}

// freeze returns when the last process has stopped.
func (c *commandGroup) freeze() error {
	if err := c.setFreezer('1'); err != nil {
		return err
	}
	for pause := 100 * time.Microsecond; pause < 5*time.Second; pause *= 2 {
		if counter(c.events, "frozen") == 1 {
			return nil
		}
		time.Sleep(pause)
	}
	_ = c.thaw() // the first write has worked
	return api.Errorf(api.Unavailable, "a process of the sandbox is busy in the kernel and does not stop; try again")
}

func (c *commandGroup) thaw() error { return c.setFreezer('0') }

func (c *commandGroup) setFreezer(state byte) error {
	_, _, errno := unix.Syscall6(unix.SYS_PRCTL,
		guestapi.PrctlWriteFreezer, c.freezer.Fd(), uintptr(unsafe.Pointer(&state)), 1, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// A kernelMemoryLimit has gVisor keep the limit on memory; see [guestapi.PrctlLimitMemory].
type kernelMemoryLimit struct {
	watch    guestapi.MemoryWatch
	commands *commandGroup
	started  chan struct{}
}

func newKernelMemoryLimit(commands *commandGroup) *kernelMemoryLimit {
	m := &kernelMemoryLimit{commands: commands, started: make(chan struct{}, 1)}
	go func() {
		for range m.started {
			_, _, errno := unix.Syscall(unix.SYS_PRCTL, guestapi.PrctlLimitMemory, uintptr(unsafe.Pointer(&m.watch)), 0)
			if errno != 0 {
				panic("the kernel does not limit memory: " + errno.Error())
			}
		}
	}()
	return m
}

func (m *kernelMemoryLimit) commandStarted() {
	select {
	case m.started <- struct{}{}:
	default:
	}
}

func (m *kernelMemoryLimit) killCount() int64 { return atomic.LoadInt64(&m.watch.Kills) }

func (m *kernelMemoryLimit) use() *guestapi.MemoryUse {
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) != nil {
		return nil
	}
	used := int64(machine.Totalram-machine.Freeram) * int64(machine.Unit)
	return &guestapi.MemoryUse{
		Bytes: used, Peak: max(used, atomic.LoadInt64(&m.watch.PeakBytes)),
		Processes: new(counter(m.commands.processCount, "")),
	}
}
