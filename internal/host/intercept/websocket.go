package intercept

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/sublet-sh/sublet/internal/guest/mask"
)

// A watchedSocket is a WebSocket from a server. Its frames state their lengths, so
// a value cannot be replaced: the connection is cut, before any of the value has passed.
type watchedSocket struct {
	io.ReadWriteCloser
	values *mask.Set

	left  uint64 // of the frame's payload
	final bool   // whether the frame ends its message
	// recent is the end of the payload so far, and held the bytes that are not yet passed on.
	recent []byte
	held   bytes.Buffer
	ready  int // of held
}

func (s *watchedSocket) Read(p []byte) (int, error) {
	for s.ready == 0 {
		if err := s.advance(); err != nil {
			return 0, err
		}
	}
	n, err := s.held.Read(p[:min(len(p), s.ready)])
	s.ready -= n
	return n, err
}

// advance reads on in the current frame. The end of a message releases all of it.
func (s *watchedSocket) advance() error {
	if s.left == 0 {
		if err := s.readHeader(); err != nil {
			return err
		}
	}
	payload, err := s.take(int(min(s.left, 32<<10)))
	if err != nil {
		return err
	}
	if s.recent = append(s.recent, payload...); len(s.values.Find(s.recent)) > 0 {
		return errors.New("the server sent a secret back")
	}
	reach := s.values.Reach()
	s.recent, s.left = s.recent[max(0, len(s.recent)-reach):], s.left-uint64(len(payload))
	if s.ready = max(0, s.held.Len()-reach); s.left == 0 && s.final {
		s.ready = s.held.Len()
	}
	return nil
}

func (s *watchedSocket) readHeader() error {
	const finalBit, maskedBit, reservedBits = 0x80, 0x80, 0x70
	start, err := s.take(2)
	if err != nil {
		return err
	}
	if start[0]&reservedBits != 0 || start[1]&maskedBit != 0 {
		return errors.New("a frame is compressed or masked, and cannot be checked for secrets")
	}
	s.final, s.left = start[0]&finalBit != 0, uint64(start[1])
	if lengthBytes := map[uint64]int{126: 2, 127: 8}[s.left]; lengthBytes > 0 {
		length, err := s.take(lengthBytes)
		s.left = binary.BigEndian.Uint64(append(make([]byte, 8-len(length)), length...))
		return err
	}
	return nil
}

func (s *watchedSocket) take(n int) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(s.ReadWriteCloser, data)
	s.held.Write(data)
	return data, err
}
