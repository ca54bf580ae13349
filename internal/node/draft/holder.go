package draft

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/thread"
)

// A holder is a small process that has a draft's overlay mounted, and gives a copy of that mount to each connection.
//
// Two mounts of one overlay would not see each other's writes, so all its users must share one. The server cannot keep
// it, since sandboxes outlive the server, and an ordinary user's next server has no rights in the last one's
// namespaces.
// Each sandbox's guest keeps its connection open, and the holder exits when none is left.
const (
	holderName       = "sublet-draft"
	holderListenerFD = 3
)

// init does not return if the binary was started as a holder.
func init() {
	if os.Args[0] == holderName {
		hold()
		os.Exit(1)
	}
}

// hold serves the mount that is its working folder.
func hold() {
	listener, err := net.FileListener(os.NewFile(holderListenerFD, "listener"))
	if err != nil {
		return
	}
	var mu sync.Mutex
	var users int
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		if users += change; users == 0 {
			os.Exit(0)
		}
	}
	for {
		accepted, err := listener.Accept()
		conn, ok := accepted.(*net.UnixConn)
		if err != nil || !ok {
			return
		}
		count(+1)
		go func() {
			defer count(-1)
			defer conn.Close()
			if sendMount(conn) == nil {
				_, _ = conn.Read(make([]byte, 1)) // until the other end is closed
			}
		}()
	}
}

func sendMount(conn *net.UnixConn) error {
	fd, err := unix.OpenTree(unix.AT_FDCWD, ".", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	mount := os.NewFile(uintptr(fd), "overlay")
	defer mount.Close()
	return guestapi.GuestSide(conn).Send(struct{}{}, mount)
}

// withSocket calls f with the holder's address, which is short however long the home's path is.
func (d *Draft) withSocket(f func(*net.UnixAddr) error) error {
	home, err := os.Open(d.home)
	if err != nil {
		return err
	}
	defer home.Close()
	return f(&net.UnixAddr{Net: "unix", Name: descriptorPath(home) + "/" + socketFile})
}

func (d *Draft) connectToHolder() (conn *net.UnixConn, err error) {
	err = d.withSocket(func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

func (d *Draft) dialHolder() (*overlay, error) {
	conn, err := d.connectToHolder()
	if err != nil {
		return nil, err
	}
	return receiveMount(conn)
}

func receiveMount(conn *net.UnixConn) (*overlay, error) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // a socket takes one
	framed := guestapi.ServerSideTakingFiles(conn)
	err := framed.Receive(&struct{}{})
	mounts := framed.TakeFiles()
	var kept *os.File
	if err == nil && len(mounts) == 1 {
		kept, err = conn.File()
	}
	if kept == nil {
		guestapi.CloseAll(mounts)
		return nil, errors.Join(errors.New("the holder of the draft's overlay gave no mount"), err)
	}
	return &overlay{conn: kept, mount: mounts[0]}, nil
}

var errStillMounted = refusal("a sandbox that is ending still has the draft; try again")

// lockOutHolder returns, once no holder runs, the lock that a holder has.
func (d *Draft) lockOutHolder() (*os.File, error) {
	lock, err := os.OpenFile(d.path(holderLock), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); time.Since(began) < holderExitTimeout; time.Sleep(time.Millisecond) {
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			return lock, nil
		}
	}
	lock.Close()
	return nil, errStillMounted
}

func (s *session) startHolder(lock *os.File) (*overlay, error) {
	listener, err := s.listenForHolder()
	if err != nil {
		return nil, err
	}
	// It exits when it has no user, so it starts with one.
	conn, err := s.connectToHolder()
	if err != nil {
		listener.Close()
		return nil, err
	}
	holder := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{holderName, s.Name}, Env: []string{"GOMAXPROCS=1"},
		Dir: s.path(mergedFolder + "/" + treeName), ExtraFiles: []*os.File{listener, lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = thread.Throwaway(func() error {
		defer listener.Close()
		if err := s.mountOverlay(); err != nil {
			return fmt.Errorf("%w: %w", errNoOverlay, err)
		}
		return holder.Start()
	})
	if err != nil {
		conn.Close()
		return nil, err
	}
	go holder.Wait() //nolint:errcheck // its users notice if it fails
	return receiveMount(conn)
}

func (d *Draft) listenForHolder() (socket *os.File, err error) {
	if err := os.RemoveAll(d.path(socketFile)); err != nil {
		return nil, err
	}
	err = d.withSocket(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		socket, err = listener.File()
		return err
	})
	return socket, err
}
