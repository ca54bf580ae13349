package guest

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// killTimeout bounds the wait for a process that was sent KILL: one that is
// stuck in the kernel may never go.
const killTimeout = time.Second

// A tree is a command's session, the orphans that have its tag, and everything that descends from those.
// It remembers what it has seen, so that a member stays one though it calls setsid and its parent dies.
type tree struct {
	tag       tag
	sessions  map[int]bool
	processes map[identity]bool
}

func newTree(leader int, tag tag) tree {
	return tree{tag: tag, sessions: map[int]bool{leader: true}, processes: map[identity]bool{}}
}

// killLeftovers signals what remains of a command that has ended.
func killLeftovers(r *guestapi.Kill) {
	leftovers := newTree(r.PID, tagOf(r.ID))
	if syscall.Kill(r.PID, 0) == nil {
		clear(leftovers.sessions) // the number is another process's now
	}
	if r.Signal == 0 {
		leftovers.end()
	} else {
		leftovers.send(r.Signal)
	}
}

// end sends TERM, then KILL to what outlasts the grace period.
func (t tree) end() {
	t.signal(syscall.SIGTERM)
	t.killAfterGrace()
}

// killAfterGrace gives a tree that was sent TERM its grace period, and kills what is left.
func (t tree) killAfterGrace() {
	members := t.signal(syscall.SIGCONT)
	// A handler may start more processes to clean up, and they share the grace.
	for deadline := time.Now().Add(guestapi.KillGrace); len(members) > 0 && awaitAll(members, deadline); {
		members = t.members()
	}
	t.send(syscall.SIGKILL)
}

// send sends one signal. For KILL, it returns when the tree is gone.
func (t tree) send(signal syscall.Signal) {
	deadline := time.Now().Add(killTimeout)
	for members := t.signal(signal); signal == syscall.SIGKILL && len(members) > 0 && awaitAll(members, deadline); {
		members = t.signal(signal)
	}
}

func (t tree) signal(signal syscall.Signal) []int {
	members := t.members()
	if signal == syscall.SIGKILL {
		// Killed one by one, a fork bomb would replace each process. The kernel kills a group atomically.
		for session := range t.sessions {
			if session > 1 && len(members) > 0 {
				_ = syscall.Kill(-session, signal)
			}
		}
	}
	signalAll(members, signal)
	return members
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have just exited
	}
}

// members returns the live processes of the tree.
func (t tree) members() []int {
	var members []int
	all := scanProcesses()
	within := map[int]bool{}
	for _, p := range all {
		if !t.sessions[p.session] && t.tag.claims(p) {
			t.sessions[p.session] = true
		}
	}
	for grew := true; grew; {
		grew = false
		for _, p := range all {
			if within[p.pid] || !t.sessions[p.session] && !t.processes[p.identity] && !within[p.parent] {
				continue
			}
			within[p.pid] = true
			t.sessions[p.session] = true
			t.processes[p.identity] = true
			grew = true
			if !p.dead {
				members = append(members, p.pid)
			}
		}
	}
	return members
}

// awaitAll reports whether all the processes have exited before the deadline.
func awaitAll(pids []int, deadline time.Time) bool {
	for _, pid := range pids {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			timeout := max(0, int(time.Until(deadline).Milliseconds())+1)
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, timeout)
		}
		unix.Close(fd)
	}
	return time.Now().Before(deadline)
}
