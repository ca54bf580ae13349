package intercept

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/sublet-sh/sublet/internal/mask"
)

// maxCompressedMessage bounds a message that has to be unpacked in memory.
const maxCompressedMessage = 16 << 20

// A message of gRPC starts with a byte of flags and four of length.
const (
	envelopeBytes  = 5
	compressedFlag = 1
)

// hasEnvelopes reports whether a Content-Type is that of gRPC,
// or of gRPC-Web or a Connect stream, which frame messages alike.
func hasEnvelopes(contentType string) bool {
	return strings.HasPrefix(contentType, "application/connect+") ||
		strings.HasPrefix(contentType, "application/grpc") &&
			!strings.HasPrefix(contentType, "application/grpc-web-text")
}

// A messageReader reads a stream of gRPC messages with their values overwritten.
// The end of a message releases all of it.
type messageReader struct {
	source  io.Reader
	values  *mask.Set
	message io.Reader // nil between two
}

func (r *messageReader) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if r.message == nil {
			if r.message, err = r.next(); err != nil {
				return 0, err
			}
		}
		n, err = r.message.Read(p)
		if errors.Is(err, io.EOF) {
			r.message = nil
			err = nil
		}
	}
	return n, err
}

// next returns the next message with its envelope.
func (r *messageReader) next() (io.Reader, error) {
	envelope := make([]byte, envelopeBytes)
	if _, err := io.ReadFull(r.source, envelope); err != nil {
		return nil, err
	}
	var payload io.Reader = &exactReader{r.source, int64(binary.BigEndian.Uint32(envelope[1:]))}
	if envelope[0]&compressedFlag != 0 {
		plain, err := unpack(payload)
		if err != nil {
			return nil, err
		}
		// Any message of a stream may go uncompressed.
		envelope[0] &^= compressedFlag
		binary.BigEndian.PutUint32(envelope[1:], uint32(len(plain)))
		payload = bytes.NewReader(plain)
	}
	sieved := &sievedReader{source: payload, sieve: sieve{values: r.values, keepLength: true, moreIsDue: true}}
	return io.MultiReader(bytes.NewReader(envelope), sieved), nil
}

func unpack(message io.Reader) ([]byte, error) {
	unpacked, err := gzip.NewReader(message)
	if err != nil {
		return nil, errors.New("a message is compressed by other means than gzip, and cannot be checked for secrets")
	}
	plain, err := io.ReadAll(io.LimitReader(unpacked, maxCompressedMessage+1))
	if len(plain) > maxCompressedMessage {
		return nil, errors.New("a compressed message is too large to be checked for secrets")
	}
	return plain, err
}

// An exactReader is an [io.LimitedReader] for which an earlier end is an error.
type exactReader struct {
	source io.Reader
	left   int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if errors.Is(err, io.EOF) && r.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
