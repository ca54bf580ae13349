package shim

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// exchange passes queries and their answers on, and closes both sockets soon after none is left unanswered.
func exchange(program, resolver net.Conn) {
	defer program.Close()
	defer resolver.Close()
	// A resolver asks for both kinds of address on one socket, one right after the other.
	const afterLast, maxDatagram = 20 * time.Millisecond, 4096
	var unanswered atomic.Int32
	// Both kinds of socket take deadlines.
	_ = resolver.SetReadDeadline(time.Now().Add(queryTimeout))
	go func() {
		for query := make([]byte, maxDatagram); ; {
			n, err := program.Read(query)
			if err != nil {
				return
			}
			unanswered.Add(1)
			_ = resolver.SetReadDeadline(time.Now().Add(queryTimeout))
			_, _ = resolver.Write(query[:n]) // a program asks again
		}
	}()
	for answer := make([]byte, maxDatagram); ; {
		n, err := resolver.Read(answer)
		if err != nil {
			return
		}
		// Before the answer, upon which the next query may follow.
		if unanswered.Add(-1) <= 0 {
			_ = resolver.SetReadDeadline(time.Now().Add(afterLast))
		}
		_, _ = program.Write(answer[:n])
	}
}

func hasPacket(socket int) bool {
	n, _, _ := unix.Recvfrom(socket, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return n > 0
}
