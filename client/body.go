package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// A body is what a request sends, over all its attempts. The methods take nil for none.
type body struct {
	source io.Reader
	seeker io.Seeker // nil unless the source can go back to start
	start  int64
	latest *loan
}

func newBody(source io.Reader) *body {
	if source == nil {
		return nil
	}
	b := &body{source: source}
	if seeker, ok := source.(io.Seeker); ok {
		var err error
		if b.start, err = seeker.Seek(0, io.SeekCurrent); err == nil { // a pipe is a file too
			b.seeker = seeker
		}
	}
	return b
}

// reader returns what one attempt reads.
func (b *body) reader() io.Reader {
	if b == nil {
		return nil
	}
	// Given this very type, net/http sends the length.
	if inMemory, ok := b.source.(*bytes.Reader); ok {
		return new(*inMemory)
	}
	b.latest = &loan{source: b.source}
	return b.latest
}

// rewind reports whether another attempt can send the same bytes.
func (b *body) rewind() bool {
	switch {
	case b == nil || b.latest == nil:
		return true
	case b.seeker == nil:
		return b.latest.state.CompareAndSwap(unread, recalled)
	}
	b.latest.state.Store(recalled)
	b.latest.reading.Lock()
	defer b.latest.reading.Unlock()
	_, err := b.seeker.Seek(b.start, io.SeekStart)
	return err == nil
}

// failed returns the source's own error, which is no fault of the connection.
func (b *body) failed() error {
	if b == nil || b.latest == nil || b.latest.err.Load() == nil {
		return nil
	}
	return fmt.Errorf("reading what is to be sent: %w", *b.latest.err.Load())
}

// A loan is one attempt's use of a source. It can be recalled, since net/http may
// go on reading after it has answered. It hides Close, which net/http would call.
type loan struct {
	source  io.Reader
	reading sync.Mutex
	state   atomic.Int32
	err     atomic.Pointer[error]
}

// The states of a loan.
const (
	unread = iota
	begun
	recalled
)

func (l *loan) Read(p []byte) (int, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.state.CompareAndSwap(unread, begun); l.state.Load() == recalled {
		return 0, io.ErrClosedPipe
	}
	n, err := l.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		l.err.Store(new(err))
	}
	return n, err
}

// WriteTo has net/http send larger chunks than its own, which cost system calls on both sides.
func (l *loan) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(w, struct{ io.Reader }{l}, make([]byte, 256<<10))
}
