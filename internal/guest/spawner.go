package guest

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/procfs"
)

const (
	// guestThreads is the room above a limit on processes that the guest keeps for itself.
	guestThreads = 256

	// A command is forked with forkScore as its oom_score_adj, and then raised to commandScore. The guest has forkScore
	// while it forks. On cgroup v2, where it shares the commands' limit, it must rank below them even then.
	forkScore    = 500
	commandScore = 1000

	defaultTimerSlack = 50_000 // nanoseconds
)

// A spawner is the one thread that forks commands. They inherit its cgroups and
// its capabilities, and the rest of the guest stays clear of their limits.
type spawner struct {
	work chan func()
	// score is the guest's oom_score_adj, and ownScore what that was at the start.
	score    *os.File
	ownScore []byte
	// processes is a limit to set by RLIMIT_NPROC, or 0.
	processes uint64
	// group, unless nil, is where commands start. The thread itself then joins no cgroup.
	group *commandGroup
}

// newSpawner must come before harden, after which the guest cannot open its own files in /proc.
func newSpawner(group *commandGroup) (s *spawner, err error) {
	s = &spawner{work: make(chan func()), group: group}
	if s.score, err = os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if s.ownScore, err = io.ReadAll(s.score); err != nil {
		return nil, err
	}
	go s.serve()
	return s, s.do(func() error {
		// The guest may have been given coarse timers, which save it wake-ups. Commands get the kernel's default.
		if err := unix.Prctl(unix.PR_SET_TIMERSLACK, defaultTimerSlack, 0, 0, 0); err != nil && !onGVisor {
			return err
		}
		// With a umask of its own, the thread can set a command's and leave the guest's alone.
		return errors.Join(unix.Unshare(unix.CLONE_FS), sealCapabilities())
	})
}

func (s *spawner) serve() {
	runtime.LockOSThread() // never the main thread, whose cgroup counts as that of the process: [Main] holds that
	for f := range s.work {
		f()
	}
}

func (s *spawner) do(f func() error) error {
	result := make(chan error, 1)
	s.work <- func() { result <- f() }
	return <-result
}

func (s *spawner) confine(joins []*os.File, processes int) error {
	return s.do(func() (err error) {
		// A thread that moves itself takes no lock that waits for the whole machine.
		for _, file := range joins {
			_, joinErr := file.WriteString("0")
			err = errors.Join(err, joinErr)
		}
		var inherited unix.Rlimit
		err = errors.Join(err, unix.Getrlimit(unix.RLIMIT_NPROC, &inherited))
		if processes > 0 && inherited.Max > guestThreads {
			s.processes = min(uint64(processes), inherited.Max-guestThreads)
		}
		return err
	})
}

// setIDForbidden says that the sandbox writes to a folder of the host, where a set-id file would hand
// out its owner's rights.
var setIDForbidden atomic.Bool

// forbidSetID adds a filter to the thread, and so to every later command.
func (s *spawner) forbidSetID(filter []byte) error {
	if setIDForbidden.Swap(true) { // as in a sandbox that has been restored
		return nil
	}
	instructions := make([]unix.SockFilter, len(filter)/unix.SizeofSockFilter)
	if _, err := binary.Decode(filter, binary.NativeEndian, instructions); err != nil {
		return err
	}
	return s.do(func() error {
		_, err := addFilter(instructions, 0)
		return err
	})
}

// addFilter gives the calling thread a seccomp filter, and returns the listener if the flags ask for one.
func addFilter(instructions []unix.SockFilter, flags uintptr) (listener int, err error) {
	program := &unix.SockFprog{Len: uint16(len(instructions)), Filter: unsafe.SliceData(instructions)}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// forkExec starts a command. When memory runs out, the kernel kills it before the guest or any process of the host.
func (s *spawner) forkExec(c *command, files []uintptr) (pid int, err error) {
	defer watchFork()()
	err = s.do(func() error {
		if s.group != nil {
			pid, err = c.start(files, &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(s.group.folder.Fd())})
			return err
		}
		own, _ := procfs.Counter(s.ownScore, "") // the guest may have no right to lower its score
		// Nothing can run between Go's fork and exec, so the guest takes on for a moment what the child is to inherit.
		_, err := s.score.WriteAt(strconv.AppendInt(nil, max(own, forkScore), 10), 0)
		defer func() { _, _ = s.score.WriteAt(s.ownScore, 0) }()
		defer func() { _ = s.limitProcesses(guestThreads) }()
		if err != nil {
			return err
		}
		if err := s.limitProcesses(s.roomForThreads(c.account)); err != nil {
			return err
		}
		if pid, err = c.start(files, &syscall.SysProcAttr{}); err == nil {
			scoreFile := procfs.ChildFolder(pid) + "/oom_score_adj"
			_ = os.WriteFile(scoreFile, []byte(strconv.Itoa(commandScore)), 0) // the child may have ended
		}
		return err
	})
	return pid, err
}

// start is for the spawner's thread.
func (c *command) start(files []uintptr, attributes *syscall.SysProcAttr) (pid int, err error) {
	unix.Umask(usualUmask | c.umask)
	c.tag.apply()
	attributes.Setsid, attributes.Setctty, attributes.Credential = true, c.terminal, c.account.credential()
	return syscall.ForkExec(c.path, c.argv, &syscall.ProcAttr{Dir: c.cwd, Env: c.env, Files: files, Sys: attributes})
}

// roomForThreads returns what a command's limit needs on top, since the kernel counts the guest's threads
// with the processes of the guest's user. Another user's command needs only enough for the guest to fork it.
func (s *spawner) roomForThreads(a account) uint64 {
	var tasks unix.Stat_t
	if s.processes == 0 || unix.Stat("/proc/self/task", &tasks) != nil {
		return 0
	}
	threads := min(uint64(tasks.Nlink)-2, guestThreads) //nolint:unconvert // its type depends on the architecture
	if a.uid == ownUID {
		return threads
	}
	const forkRoom = 2 // the child, and a thread that starts meanwhile
	return min(max(threads+forkRoom, s.processes)-s.processes, guestThreads)
}

func (s *spawner) limitProcesses(extra uint64) error {
	if s.processes == 0 {
		return nil
	}
	return unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: s.processes + extra, Max: s.processes + guestThreads})
}
