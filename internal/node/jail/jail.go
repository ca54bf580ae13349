// Package jail is the host's side of a sandbox: its mounts, its bubblewrap
// process, its folder, and the socket to its guest.
//
// Make a [Launcher] first. A [Jail] that it starts does not depend on this
// process: it lives on if the server dies, and [Launcher.AdoptAll] finds it again.
// Nothing is mounted in the host's namespace, so ending a jail is only killing
// its guest and deleting its cgroup and its folder.
package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/cgroup"
)

// The files in a jail's folder.
const (
	socketFile  = "guest.sock"
	stderrFile  = "guest.log"
	imageLink   = "image"
	idsLink     = "ids"
	versionLink = "protocol"
	needsFile   = "needs"
	scratchArea = "scratch"
	volumeFile  = "scratch.ext4"
	groupFile   = "cgroup.json"
)

// A Jail is one running sandbox.
type Jail struct {
	// Name is that of its folder, by which a later server adopts it.
	Name string

	launcher           *Launcher
	spec               Spec        // zero if an earlier server started it
	bwrap              *os.Process // nil if an earlier server started it
	guest              *os.File    // a pidfd; nil until the guest has answered
	guestPID, guestUID int
	version            int
	group              cgroup.Group
	hasVolume          bool
	lifeline           *guestapi.Conn // nil if an earlier server started it
	idle               atomic.Pointer[guestapi.Conn]
	tunnels            atomic.Int32
	gone               chan struct{}
	// recovered is closed when an adopted guest has greeted or exited, and every step given to
	// [Jail.Recover] so far has run. The launcher's lock guards it.
	recovered chan struct{}
}

// Gone returns a channel that is closed when the guest has exited.
func (j *Jail) Gone() <-chan struct{} { return j.gone }

// Alive reports whether the guest still runs.
func (j *Jail) Alive() bool {
	select {
	case <-j.gone:
		return false
	default:
		return true
	}
}

// Adopted reports whether an earlier server started the sandbox.
func (j *Jail) Adopted() bool { return j.bwrap == nil }

// Path returns the place for a file that must last as long as the sandbox, and out of its sight.
func (j *Jail) Path(file string) string { return filepath.Join(j.launcher.folder, j.Name, file) }

// attach greets a new guest and keeps the connection, whose end tells of its death.
func (j *Jail) attach(ctx context.Context, greeting guestapi.Request) error {
	conn, err := j.Open(greeting)
	if err != nil {
		return err
	}
	reply, err := Await(ctx, conn, CallPatience)
	if err == nil && reply.Version != guestapi.Version {
		err = fmt.Errorf("the guest speaks version %d of the protocol, not %d", reply.Version, guestapi.Version)
	}
	if err == nil {
		err = errors.Join(j.findGuest(), conn.SetDeadline(time.Time{}))
	}
	if err != nil {
		conn.Close()
		return err
	}
	j.lifeline = conn
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		close(j.gone)
		j.closeIdle()
	}()
	return nil
}

// findGuest asks the kernel which process listens on the jail's socket. That
// is the guest from before its first answer, and until then whoever launched it.
func (j *Jail) findGuest() error {
	conn, err := j.dial()
	if err != nil {
		return err
	}
	defer j.Keep(guestapi.ServerSide(conn))
	peer, err := guestapi.PeerOf(conn)
	if err != nil {
		return err
	}
	// The socket of a launch that has failed stays open while another launch's child, between fork and exec, has a copy.
	if int(peer.Pid) == os.Getpid() {
		return ErrGone
	}
	fd, err := unix.PidfdOpen(int(peer.Pid), 0)
	if err != nil {
		return err
	}
	j.guest, j.guestPID, j.guestUID = os.NewFile(uintptr(fd), "guest"), int(peer.Pid), int(peer.Uid)
	return nil
}

// Shutdown ends every process of the sandbox. It gives the guest a moment to complete their logs,
// and as long as it takes to undo a change to files that is half done. It kills a guest that does not answer.
func (j *Jail) Shutdown() {
	if j.shutDownGuest() != nil {
		_ = j.kill() // Destroy tries again, and reports
	}
}

func (j *Jail) shutDownGuest() error {
	conn, err := j.Open(guestapi.Request{Shutdown: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := Await(context.Background(), conn, 3*time.Second)
	if reply.Undoing {
		_, err = Await(context.Background(), conn, BulkPatience)
	}
	return err
}

// Destroy kills the sandbox, waits until it is gone, and deletes its files.
func (j *Jail) Destroy() error {
	j.abandonVolume()
	err := j.kill()
	if j.lifeline != nil {
		j.lifeline.Close()
	}
	j.closeIdle()
	if j.bwrap != nil {
		if j.guest == nil {
			// The guest never answered, so it is still in bubblewrap's process group.
			_ = syscall.Kill(-j.bwrap.Pid, syscall.SIGKILL)
		}
		if err == nil {
			_, err = j.bwrap.Wait()
		}
	}
	if j.guest != nil {
		j.guest.Close()
	}
	if err = errors.Join(err, j.removeGroup()); err != nil {
		return err // and the folder stays, so that the next server tries again
	}
	return os.RemoveAll(j.Path(""))
}

// removeGroup waits a little for processes that are not ours to wait for, such as an earlier server's bubblewrap.
func (j *Jail) removeGroup() error {
	for pause := time.Millisecond; ; pause *= 2 {
		if err := j.launcher.cgroups.Remove(j.group); !errors.Is(err, unix.EBUSY) || pause > 10*time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

// kill returns when the guest is gone, and with it every process in its namespace.
func (j *Jail) kill() error {
	if j.guest == nil && j.Adopted() && errors.Is(j.findGuest(), ErrStalled) {
		return errors.New("cannot find the guest, which accepts no connection")
	}
	if j.guest == nil {
		j.group.Thaw()
		return nil
	}
	return j.withGuest(func(pidfd int) error {
		if err := sendKill(pidfd, j.guestUID); err != nil {
			return err
		}
		j.group.Thaw()
		return awaitDeath(pidfd)
	})
}

// withGuest calls f with the guest's pidfd, which cannot be closed meanwhile.
func (j *Jail) withGuest(f func(pidfd int) error) error {
	raw, err := j.guest.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return errors.Join(controlErr, err)
}

func sendKill(pidfd, owner int) error {
	err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	if errors.Is(err, unix.EPERM) {
		// An ordinary user's earlier server had a user namespace of its own, in
		// which our capabilities count for nothing. The same id still does.
		err = onThrowawayThread(func() error {
			if err := becomeUser(owner); err != nil {
				return err
			}
			return unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		})
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("killing the guest: %w", err)
	}
	return nil
}

func awaitDeath(pidfd int) error {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(CallPatience.Milliseconds()))
		if err == nil && n == 0 {
			return errors.New("the guest did not die")
		} else if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// LastWords returns the start of what bubblewrap and the guest printed.
func (j *Jail) LastWords() string {
	file, err := os.Open(j.Path(stderrFile))
	if err != nil {
		return ""
	}
	defer file.Close()
	words, _ := io.ReadAll(io.LimitReader(file, 2048))
	return string(words)
}
