package guestapi

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/sublet-sh/sublet/internal/duplex"
)

const (
	// The server trusts no guest, so replies have the tight bound.
	maxReplyBytes   = 64 << 10
	maxRequestBytes = 64 << 20
	// maxSudoBytes has room for all the arguments and variables that a kernel takes.
	maxSudoBytes = 4 << 20
	lengthBytes  = 4
	maxFiles     = 16
)

// A Socket is a Unix socket, or what stands in for one and passes no descriptor.
type Socket interface {
	net.Conn
	CloseWrite() error
}

// A Conn carries the frames of one call at a time: each is a length, then that many bytes.
type Conn struct {
	Socket
	frames *bufio.Reader
	limit  uint32
	passed []*os.File
}

// ServerSide wraps the server's end of a call. It accepts no descriptor.
func ServerSide(conn *net.UnixConn) *Conn {
	return &Conn{Socket: conn, frames: bufio.NewReaderSize(conn, 512), limit: maxReplyBytes}
}

// GuestSide wraps the guest's end of a call.
func GuestSide(conn *net.UnixConn) *Conn { return takingFiles(conn, maxRequestBytes) }

// BridgedGuestSide is [GuestSide] for a call that comes across a bridge.
func BridgedGuestSide(stream Socket) *Conn {
	return &Conn{Socket: stream, frames: bufio.NewReaderSize(stream, 2048), limit: maxRequestBytes}
}

// ServerSideTakingFiles wraps the server's end of a call that asks for descriptors.
func ServerSideTakingFiles(conn *net.UnixConn) *Conn { return takingFiles(conn, maxReplyBytes) }

// SudoSide wraps either end of a call between sudo and the guest.
func SudoSide(conn *net.UnixConn) *Conn { return takingFiles(conn, maxSudoBytes) }

func takingFiles(conn *net.UnixConn, limit uint32) *Conn {
	c := &Conn{Socket: conn, limit: limit}
	c.frames = bufio.NewReaderSize(fileCatcher{c, conn}, 2048)
	return c
}

// Stream returns the rest of the connection as plain bytes.
func (c *Conn) Stream() duplex.Conn { return duplex.Buffered(c.Socket, c.frames) }

// Send writes one message, and passes the files along.
func (c *Conn) Send(message any, files ...*os.File) error {
	payload, err := marshal(message)
	if err != nil {
		return err
	}
	frame := binary.LittleEndian.AppendUint32(make([]byte, 0, lengthBytes+len(payload)), uint32(len(payload)))
	frame = append(frame, payload...)
	n := 0
	if socket, ok := c.Socket.(*net.UnixConn); ok {
		n, _, err = socket.WriteMsgUnix(frame, rightsTo(files), nil)
	}
	if err == nil && n < len(frame) {
		_, err = c.Write(frame[n:])
	}
	return err
}

func rightsTo(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(Descriptor(file))
	}
	return syscall.UnixRights(fds...)
}

// Descriptor is like [os.File.Fd], which would make a socket block for everyone who holds it.
func Descriptor(file *os.File) uintptr {
	descriptor := ^uintptr(0)
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { descriptor = fd })
	}
	return descriptor
}

// Receive reads one message.
func (c *Conn) Receive(message any) error {
	n, err := c.frameLength()
	if err != nil {
		return err
	}
	if n > c.limit {
		return fmt.Errorf("a frame of %d bytes is past the limit of %d", n, c.limit)
	}
	payload := make([]byte, n)
	if _, err := io.ReadFull(c.frames, payload); err != nil {
		return err
	}
	return unmarshal(payload, message)
}

// TakeFiles returns the files that came with the last message, for the caller to close.
func (c *Conn) TakeFiles() []*os.File {
	files := c.passed
	c.passed = nil
	return files
}

// CloseAll closes files that were passed.
func CloseAll[File io.Closer](files []File) {
	for _, file := range files {
		file.Close()
	}
}

func (c *Conn) frameLength() (uint32, error) {
	var length [lengthBytes]byte
	_, err := io.ReadFull(c.frames, length[:])
	return binary.LittleEndian.Uint32(length[:]), err
}

// fileCatcher reads from a Conn and keeps the descriptors that arrived last.
type fileCatcher struct {
	*Conn
	socket *net.UnixConn
}

func (c fileCatcher) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, controlLen, _, _, err := c.socket.ReadMsgUnix(p, control)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF
	} else if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLen])
	if err != nil || len(messages) == 0 {
		return n, err
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	CloseAll(c.TakeFiles())
	for _, fd := range fds {
		c.passed = append(c.passed, os.NewFile(uintptr(fd), "passed"))
	}
	return n, err
}
