// Package duplex joins two connections, so that each hears what the other says.
package duplex

import (
	"io"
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

// pass hands the connections to io.Copy as they are, so that the kernel can splice.
func pass(to, from Conn) int64 {
	n, err := io.Copy(to, from)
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

// Buffered returns conn for a caller that has read ahead: reads go through r.
func Buffered(conn Conn, r io.Reader) Conn { return buffered{conn, r} }

type buffered struct {
	Conn
	reader io.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }
