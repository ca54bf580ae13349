package guestclient

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// socketName is that of the guest's socket, which lies in the sandbox's folder and outside the sandbox's files.
const socketName = "guest.sock"

// Listen makes the socket of a new guest. A guest counts as alive for as long as that socket is open anywhere.
func Listen(folder string) (*os.File, error) { return ListenAt(folder, socketName) }

// ListenAt is [Listen] for another socket in a sandbox's folder.
func ListenAt(folder, name string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = withAddress(folder, name, func(address string) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: address}) })
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("making the guest's socket: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Connect connects to the guest of a folder, and sends nothing. It returns [ErrGone] if that guest has exited.
func Connect(folder string) (*net.UnixConn, error) { return ConnectAt(folder, socketName) }

// ConnectAt is [Connect] for a socket from [ListenAt].
func ConnectAt(folder, name string) (conn *net.UnixConn, err error) {
	err = withAddress(folder, name, func(address string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: address})
		return err
	})
	switch {
	case errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR):
		return nil, ErrGone
	case errors.Is(err, unix.EAGAIN):
		return nil, ErrStalled
	}
	return conn, err
}

// withAddress names the socket by way of a descriptor, since an address has room for only 107 bytes.
func withAddress(folder, name string, use func(address string) error) error {
	fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", fd, name))
}
