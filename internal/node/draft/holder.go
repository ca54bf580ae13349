package draft

import (
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A holder is a small process that has a draft's overlay mounted, and gives a copy of that mount to each connection.
//
// Two mounts of one overlay would not see each other's writes, so all its users must share one. The server cannot keep
// it, since sandboxes outlive the server, and an ordinary user's next server has no rights in the last one's namespaces.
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
