package server

import (
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	// sshGreeting starts every SSH client's first line, and no HTTP request or TLS handshake.
	sshGreeting = "SSH-"
	// greetingTimeout is how long a new connection may stay silent.
	greetingTimeout = 30 * time.Second
	// acceptDelay follows a failure to accept, which most likely lacked a descriptor.
	acceptDelay = 50 * time.Millisecond
)

// A sharedListener lets SSH share the API's port. Its Accept returns the connections that are not SSH.
type sharedListener struct {
	net.Listener
	others  chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func share(listener net.Listener) *sharedListener {
	return &sharedListener{Listener: listener, others: make(chan net.Conn), closed: make(chan struct{})}
}

// sort hands each connection to serveSSH or to Accept, until the listener is closed.
func (l *sharedListener) sort(serveSSH func(net.Conn)) {
	silent := semaphore.NewWeighted(maxConnections)
	for {
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptDelay)
		case !silent.TryAcquire(1):
			conn.Close()
		default:
			go func() {
				isSSH, err := speaksSSH(conn)
				silent.Release(1)
				switch {
				case err != nil:
					conn.Close()
				case isSSH:
					serveSSH(conn)
				default:
					l.yield(conn)
				}
			}()
		}
	}
}

func (l *sharedListener) yield(conn net.Conn) {
	select {
	case l.others <- conn:
	case <-l.closed:
		conn.Close()
	}
}

func (l *sharedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.others:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *sharedListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

// speaksSSH looks at a connection's first bytes. It leaves them in the kernel, so the connection needs no wrapper.
func speaksSSH(conn net.Conn) (bool, error) {
	tcp, _ := conn.(*net.TCPConn)
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false, err
	}
	if err := conn.SetReadDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return false, err
	}
	var first string
	err = raw.Read(func(fd uintptr) (known bool) {
		var buffer [len(sshGreeting)]byte
		n, _, err := unix.Recvfrom(int(fd), buffer[:], unix.MSG_PEEK)
		if n <= 0 {
			return !errors.Is(err, unix.EAGAIN) // the next reader meets the end or the error too
		}
		first = string(buffer[:n])
		return n == len(buffer) || !strings.HasPrefix(sshGreeting, first)
	})
	return first == sshGreeting, errors.Join(err, conn.SetReadDeadline(time.Time{}))
}
