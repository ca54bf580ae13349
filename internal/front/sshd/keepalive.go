package sshd

import (
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// keepaliveInterval keeps proxies from closing a silent connection.
	keepaliveInterval = 30 * time.Second
	// keepaliveTimeout is how long a client has to answer, before it counts as gone.
	keepaliveTimeout = 2 * time.Minute
)

// keepAlive closes a connection whose other end has vanished, so that its shells are hung up.
func keepAlive(conn ssh.Conn) {
	repeatWhileOpen(conn, keepaliveInterval, func() {
		timeout := time.AfterFunc(keepaliveTimeout, func() { conn.Close() })
		defer timeout.Stop()
		_, _, _ = conn.SendRequest("keepalive@openssh.com", true, nil) // any answer will do
	})
}

func repeatWhileOpen(conn ssh.Conn, interval time.Duration, f func()) {
	closed := make(chan struct{})
	go func() {
		_ = conn.Wait() // it says only why
		close(closed)
	}()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-closed:
			return
		case <-ticker.C:
			f()
		}
	}
}
