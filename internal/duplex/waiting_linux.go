package duplex

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// waiting returns how many bytes a socket has ready, or 0 if that is unknown.
func waiting(r io.Reader) (n int) {
	if socket, ok := r.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
		}
	}
	return n
}
