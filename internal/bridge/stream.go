package bridge

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// window is how much a stream may have sent that the other end has yet to read. So no stream holds up another.
	window = 512 << 10
	// chunkCost is what each frame counts for on top of its data.
	chunkCost = 64
)

// A Stream is one connection across the bridge. It is a [net.Conn] without deadlines.
type Stream struct {
	link      *link
	id, epoch uint64

	// writing keeps the frames of one write together.
	writing sync.Mutex

	mu      sync.Mutex
	changed sync.Cond
	chunks  []chunk
	// queued counts what has come and has not been credited, and read the part of it that has been read.
	queued, read int
	credit       int
	passed       []handle
	// sawEOF and ended say that the other end has closed its writing side, and both sides.
	sawEOF, ended, closed bool
}

type chunk struct {
	data  []byte
	files []handle
}

func (s *Stream) send(f frame) error {
	f.id, f.epoch = s.id, s.epoch
	return s.link.send(f)
}

// take reports false if the stream has been closed.
func (s *Stream) take(f frame) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	switch f.kind {
	case kindData:
		if s.queued += len(f.data) + chunkCost; s.queued > window {
			return false, errMalformed
		}
		s.chunks = append(s.chunks, chunk{bytes.Clone(f.data), f.files})
	case kindCredit:
		s.credit += int(f.number)
	case kindEOF:
		s.sawEOF = true
	case kindClose:
		s.ended = true
	default:
		return false, errMalformed
	}
	return !s.closed, nil
}

// next returns up to limit bytes of one frame, and with its first bytes its files.
func (s *Stream) next(limit int) (chunk, error) {
	s.mu.Lock()
	for len(s.chunks) == 0 && !s.sawEOF && !s.ended && !s.closed {
		s.changed.Wait()
	}
	if s.closed || len(s.chunks) == 0 {
		defer s.mu.Unlock()
		if s.closed {
			return chunk{}, net.ErrClosed
		}
		return chunk{}, io.EOF
	}
	first := s.chunks[0]
	if len(first.data) > limit {
		s.chunks[0] = chunk{data: first.data[limit:]}
		first.data = first.data[:limit]
	} else {
		s.chunks[0] = chunk{}
		s.chunks = s.chunks[1:]
		s.read += chunkCost
	}
	credit := 0
	if s.read += len(first.data); s.read >= window/4 {
		credit, s.queued, s.read = s.read, s.queued-s.read, 0
	}
	s.mu.Unlock()
	if credit > 0 {
		_ = s.send(frame{kind: kindCredit, number: int64(credit)}) // a bridge that is down ends the stream
	}
	return first, nil
}

func (s *Stream) Read(p []byte) (int, error) {
	next, err := s.next(len(p))
	if next.files != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.passed = append(s.passed, next.files...)
	}
	return copy(p, next.data), err
}

func (s *Stream) Write(p []byte) (int, error) { return s.write(p, nil) }

func (s *Stream) write(p []byte, files []handle) (n int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for n < len(p) {
		data := p[n:min(n+maxData, len(p))]
		if err := s.spend(len(data) + chunkCost); err != nil {
			return n, err
		}
		if err := s.send(frame{kind: kindData, data: data, files: files}); err != nil {
			return n, err
		}
		n, files = n+len(data), nil
	}
	return n, nil
}

// spend waits until the other end has room.
func (s *Stream) spend(cost int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.credit < cost && !s.ended && !s.closed {
		s.changed.Wait()
	}
	if s.ended || s.closed {
		return syscall.EPIPE
	}
	s.credit -= cost
	return nil
}

// awaitEnd returns when either end has closed the stream.
func (s *Stream) awaitEnd() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.ended && !s.closed {
		s.changed.Wait()
	}
}

// CloseWrite has the other end read an end of file.
func (s *Stream) CloseWrite() error { return s.send(frame{kind: kindEOF}) }

// Close ends both directions. The other end can still read what has been sent.
func (s *Stream) Close() error {
	s.mu.Lock()
	wasClosed, unread := s.closed, s.passed
	for _, next := range s.chunks {
		unread = append(unread, next.files...)
	}
	s.closed, s.chunks, s.passed = true, nil, nil
	s.changed.Broadcast()
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	s.link.removeStream(s)
	s.link.unclaimed(s.epoch, unread)
	return s.send(frame{kind: kindClose})
}

var address = &net.UnixAddr{Net: "unix", Name: "bridge"}

// LocalAddr implements [net.Conn].
func (s *Stream) LocalAddr() net.Addr { return address }

// RemoteAddr implements [net.Conn].
func (s *Stream) RemoteAddr() net.Addr { return address }

// SetDeadline implements [net.Conn].
func (s *Stream) SetDeadline(time.Time) error { return os.ErrNoDeadline }

// SetReadDeadline implements [net.Conn].
func (s *Stream) SetReadDeadline(time.Time) error { return os.ErrNoDeadline }

// SetWriteDeadline implements [net.Conn].
func (s *Stream) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }
