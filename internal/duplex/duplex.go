// Package duplex joins two connections, so that each hears what the other says.
package duplex

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"
)

// lastWords is how long the other direction has to deliver once one has failed.
const lastWords = time.Second

// A Conn is a connection whose two directions can end one by one.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join copies both ways until both have ended or one has failed. It closes the
// connections, and returns how many bytes it read from each.
func Join(a, b Conn) (fromA, fromB int64) {
	defer a.Close()
	defer b.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		fromB = pass(a, b)
	}()
	fromA = pass(b, a)
	<-done
	return fromA, fromB
}

func pass(to, from Conn) int64 {
	n, err := copyAll(to, from)
	_ = to.CloseWrite() // it may be the one that failed
	if err != nil {
		// A server can answer and hang up while its client still sends.
		time.AfterFunc(lastWords, func() {
			from.Close()
			to.Close()
		})
	}
	return n
}

const smallBytes, largeBytes = 16 << 10, 1 << 20

var largeBuffers = sync.Pool{New: func() any { return new([largeBytes]byte) }}

// copyAll holds a large buffer only while bytes come fast. It does not splice: that
// takes two pipes for each idle connection, and writes in pieces that pacing slows.
func copyAll(to io.Writer, from io.Reader) (total int64, err error) {
	move := func(buffer []byte) (busy bool) {
		var n int
		if n, err = from.Read(buffer); n > 0 {
			written, writeErr := to.Write(buffer[:n])
			total, err = total+int64(written), cmp.Or(writeErr, err)
		}
		return n >= smallBytes && err == nil
	}
	for small := make([]byte, smallBytes); err == nil; {
		if move(small) {
			large, _ := largeBuffers.Get().(*[largeBytes]byte)
			for move(large[:]) {
			}
			largeBuffers.Put(large)
		}
	}
	if errors.Is(err, io.EOF) {
		return total, nil
	}
	return total, err
}

// Buffered returns conn for a caller that has read ahead: reads go through r.
func Buffered(conn Conn, r io.Reader) Conn { return buffered{conn, r} }

type buffered struct {
	Conn
	reader io.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }
