package guestapi

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// CopyBytes is the buffer size at which copying a body is no longer bound by system calls.
const CopyBytes = 256 << 10

// A BodyWriter sends a body. The body is complete only after Close, so that the
// other side can tell a broken transfer from a short file.
type BodyWriter struct{ conn *Conn }

// BodyWriter starts a body.
func (c *Conn) BodyWriter() BodyWriter { return BodyWriter{c} }

func (w BodyWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := w.frame(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close marks the body as complete.
func (w BodyWriter) Close() error { return w.frame(nil) }

func (w BodyWriter) frame(p []byte) error {
	frame := net.Buffers{binary.LittleEndian.AppendUint32(nil, uint32(len(p))), p}
	_, err := frame.WriteTo(w.conn.Socket)
	return err
}

// ErrBrokenBody means that the other side hung up in the middle of a body.
var ErrBrokenBody = errors.New("the transfer broke off")

// BodyReader returns the body that comes next.
func (c *Conn) BodyReader() io.Reader { return &bodyReader{conn: c} }

type bodyReader struct {
	conn *Conn
	left uint32 // of the current frame
	done bool
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	if r.left == 0 && !r.done {
		r.left, err = r.conn.frameLength()
		r.done = err == nil && r.left == 0
	}
	if r.done {
		return 0, io.EOF
	}
	if err == nil {
		n, err = r.conn.frames.Read(p[:min(int64(len(p)), int64(r.left))])
		r.left -= uint32(n)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrBrokenBody
	}
	return n, err
}
