package intercept

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/sublet-sh/sublet/internal/mask"
)

// maxHeldBytes bounds the frames that wait behind the start of a value.
const maxHeldBytes = 1 << 20

// A watchedSocket is a WebSocket from a server. Its frames state their lengths, so
// a value cannot be replaced: the connection is cut, before any of the value has passed.
type watchedSocket struct {
	io.ReadWriteCloser
	values *mask.Set

	left uint64 // of the frame's payload
	// midMessage says that the last frame of data was not the last of its message. Control frames can come between.
	midMessage, isControl bool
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

// advance reads on in the current frame.
// The end of a message releases all of it, unless it ends in the start of a value.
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
	s.left -= uint64(len(payload))
	text := payload
	reach := s.values.Reach()
	if !s.isControl {
		text = slices.Concat(s.recent, payload)
		s.recent = text[max(0, len(text)-reach):]
	}
	switch unfinished := s.values.Unfinished(s.recent) < len(s.recent); {
	case len(s.values.Find(text)) > 0:
		return errors.New("the server sent a secret back")
	case unfinished && s.held.Len() > maxHeldBytes:
		return errors.New("the server stalls in what may be a secret")
	case unfinished:
	case s.left == 0 && !s.midMessage:
		s.ready = s.held.Len()
	default:
		s.ready = max(0, s.held.Len()-reach)
	}
	return nil
}

func (s *watchedSocket) readHeader() error {
	const finalBit, maskedBit, reservedBits, controlBit = 0x80, 0x80, 0x70, 0x08
	start, err := s.take(2)
	if err != nil {
		return err
	}
	if start[0]&reservedBits != 0 || start[1]&maskedBit != 0 {
		return errors.New("a frame is compressed or masked, and cannot be checked for secrets")
	}
	s.isControl = start[0]&controlBit != 0
	s.left = uint64(start[1])
	if !s.isControl {
		s.midMessage = start[0]&finalBit == 0
	}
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
