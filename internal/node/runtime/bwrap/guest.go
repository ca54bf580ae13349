package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// A guestProcess is a sandbox's PID 1, as the host sees it. Every other process of the sandbox ends with it.
type guestProcess struct {
	pidfd    *os.File
	pid, uid int
}

// findGuest asks the kernel which process listens on the socket of an earlier server's sandbox.
// That is the guest from before its first answer, and until then whoever launched it.
func (j *Jail) findGuest() (*guestProcess, error) {
	conn, err := guestclient.Connect(j.folder)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	peer, err := guestapi.PeerOf(conn)
	if err != nil {
		return nil, err
	}
	// The socket of a failed launch stays open while another launch's child, between fork and exec, has a copy.
	if int(peer.Pid) == os.Getpid() {
		return nil, guestclient.ErrGone
	}
	return j.setGuest(int(peer.Pid), int(peer.Uid))
}

func (j *Jail) setGuest(pid, uid int) (*guestProcess, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, err
	}
	found := &guestProcess{pidfd: os.NewFile(uintptr(fd), "guest"), pid: pid, uid: uid}
	if !j.guest.CompareAndSwap(nil, found) {
		found.pidfd.Close()
	}
	return j.guest.Load(), nil
}

// withPidfd calls f with the pidfd, which cannot be closed meanwhile.
func (g *guestProcess) withPidfd(f func(pidfd int) error) error {
	raw, err := g.pidfd.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return errors.Join(controlErr, err)
}

func (g *guestProcess) kill() error {
	send := func(pidfd int) error { return unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) }
	err := g.withPidfd(send)
	if errors.Is(err, unix.EPERM) {
		// An ordinary user's earlier server had a user namespace of its own, in
		// which our capabilities count for nothing. The same id still does.
		err = thread.Throwaway(func() error {
			if err := becomeUser(g.uid); err != nil {
				return err
			}
			return g.withPidfd(send)
		})
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("killing the guest: %w", err)
	}
	return nil
}

// isDying reports whether the guest's first thread has exited, which it does only with all the others.
func (g *guestProcess) isDying() bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.pid)) // it may be gone
	return bytes.Contains(status, []byte("\nState:\tZ")) && !g.hasExited()
}

func (g *guestProcess) hasExited() bool { return !errors.Is(g.awaitExit(0), errStillRuns) }

var errStillRuns = errors.New("the guest did not die")

func (g *guestProcess) awaitExit(timeout time.Duration) error {
	return g.withPidfd(func(pidfd int) error {
		watched := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}
		for {
			n, err := unix.Poll(watched, int(timeout.Milliseconds()))
			if err == nil && n == 0 {
				return errStillRuns
			}
			if !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

// release reaps a guest that has exited, unless another process was its parent.
func (g *guestProcess) release() {
	_ = g.withPidfd(func(pidfd int) error {
		return unix.Waitid(unix.P_PIDFD, pidfd, nil, unix.WEXITED|unix.WNOHANG, nil)
	})
	g.pidfd.Close()
}
