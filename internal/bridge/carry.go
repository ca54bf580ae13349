package bridge

import (
	"net"
	"os"
	"syscall"
)

// Carry passes a connection of the server's on to the guest, with the descriptors that come on it, and then closes it.
func (h *Host) Carry(conn *net.UnixConn) {
	h.carrying.Add(1)
	defer h.carrying.Done()
	s, err := h.open()
	if err != nil {
		conn.Close()
		return
	}
	h.join(conn, s)
}

// join returns when the guest has closed the stream, or the connection takes nothing more.
func (h *Host) join(conn *net.UnixConn, s *Stream) {
	defer s.Close()
	defer conn.Close()
	go func() {
		h.carryIn(conn, s)
		_ = s.CloseWrite() // a bridge that is down ends the stream
	}()
	if h.carryOut(s, conn) && conn.CloseWrite() == nil {
		s.awaitEnd()
	}
}

func (h *Host) carryIn(conn *net.UnixConn, s *Stream) {
	// Most connections are idle for most of their life, and so get a large buffer only once they have filled a small one.
	buffer, control := make([]byte, 4<<10), make([]byte, syscall.CmsgSpace(4*maxFiles))
	for {
		n, controlBytes, _, _, err := conn.ReadMsgUnix(buffer, control)
		if err != nil {
			return
		}
		files := h.keepPassed(control[:controlBytes])
		if _, err := s.write(buffer[:n], files); err != nil {
			for _, unsent := range files {
				h.release(unsent)
			}
			return
		}
		if n == len(buffer) && n < maxData {
			buffer = make([]byte, maxData)
		}
	}
}

func (h *Host) keepPassed(control []byte) (handles []handle) {
	messages, _ := syscall.ParseSocketControlMessage(control) // the kernel has made it
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for _, fd := range descriptors {
			handles = append(handles, h.keep(os.NewFile(uintptr(fd), "passed")))
		}
	}
	return handles
}

// carryOut reports whether the connection has taken all that the guest sent.
func (h *Host) carryOut(s *Stream, conn *net.UnixConn) bool {
	for {
		next, err := s.next(maxData)
		if err != nil {
			return true
		}
		rights, err := h.rightsTo(next.files)
		if err != nil {
			return false
		}
		n, _, err := conn.WriteMsgUnix(next.data, rights, nil)
		if err == nil && n < len(next.data) {
			_, err = conn.Write(next.data[n:])
		}
		if err != nil {
			return false
		}
	}
}

func (h *Host) rightsTo(handles []handle) ([]byte, error) {
	files, err := h.find(handles)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	descriptors := make([]int, len(files))
	for i, file := range files {
		// Fd would make a socket block for everyone who holds it.
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { descriptors[i] = int(fd) })
		}
		if err != nil {
			return nil, err
		}
	}
	return syscall.UnixRights(descriptors...), nil
}
