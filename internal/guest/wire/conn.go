package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

const (
	// The server trusts no guest, so replies have the tight bound.
	maxReplyBytes   = 64 << 10
	maxRequestBytes = 64 << 20
	lengthBytes     = 4
)

// A Conn carries the frames of one call: each is a length, then that many bytes.
type Conn struct {
	*net.UnixConn
	frames *bufio.Reader
	limit  uint32
	passed *os.File
}

// ServerSide wraps the server's end of a call. It accepts no descriptor.
func ServerSide(conn *net.UnixConn) *Conn {
	return &Conn{UnixConn: conn, frames: bufio.NewReaderSize(conn, 512), limit: maxReplyBytes}
}

// GuestSide wraps the guest's end of a call.
func GuestSide(conn *net.UnixConn) *Conn {
	c := &Conn{UnixConn: conn, limit: maxRequestBytes}
	c.frames = bufio.NewReaderSize(fileCatcher{c}, 2048)
	return c
}

// Send writes one message.
func (c *Conn) Send(message any) error { return c.SendWithFile(message, nil) }

// SendWithFile writes one message, and passes file along unless it is nil.
func (c *Conn) SendWithFile(message any, file *os.File) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	frame := binary.LittleEndian.AppendUint32(make([]byte, 0, lengthBytes+len(payload)), uint32(len(payload)))
	frame = append(frame, payload...)
	var rights []byte
	if file != nil {
		rights = syscall.UnixRights(int(file.Fd()))
	}
	n, _, err := c.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.Write(frame[n:])
	}
	return err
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
	return json.Unmarshal(payload, message)
}

// TakeFile returns the file that came with the request, if any, for the caller to close.
func (c *Conn) TakeFile() *os.File {
	file := c.passed
	c.passed = nil
	return file
}

func (c *Conn) frameLength() (uint32, error) {
	var length [lengthBytes]byte
	_, err := io.ReadFull(c.frames, length[:])
	return binary.LittleEndian.Uint32(length[:]), err
}

// fileCatcher reads from a Conn and keeps the descriptor that arrives.
type fileCatcher struct{ *Conn }

func (c fileCatcher) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	n, controlLen, _, _, err := c.ReadMsgUnix(p, control)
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
	if len(fds) > 0 {
		c.passed = os.NewFile(uintptr(fds[0]), "log")
	}
	return n, err
}
