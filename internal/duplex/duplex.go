// Package duplex joins two connections, so that each hears what the other says, and how it ended.
package duplex

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lastWords is how long a side that can no longer be written to has to deliver what it had sent.
	lastWords = time.Second
	// halfOpenTimeout is how long one direction may be silent once the other has ended.
	halfOpenTimeout = 10 * time.Minute

	smallBytes, largeBytes = 32 << 10, 1 << 20
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBytes]byte) }}

// A Conn is a connection whose two directions can end one by one.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Reset closes a connection so that, where TCP can say so, the other end does not take it for complete.
func Reset(conn io.Closer) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // it may be closed
	}
	conn.Close()
}

type pair struct {
	a, b Conn
	// timer resets both when it fires.
	timer            *time.Timer
	broken, halfOpen atomic.Bool
}

// Join copies both ways until both have ended or one has failed. It closes the
// connections, and returns how many bytes it passed on from each.
func Join(a, b Conn) (fromA, fromB int64) {
	defer a.Close()
	defer b.Close()
	p := &pair{a: a, b: b}
	p.timer = time.AfterFunc(halfOpenTimeout, p.reset)
	p.timer.Stop()
	defer p.timer.Stop()
	var other sync.WaitGroup
	other.Go(func() { fromB = p.pass(a, b) })
	fromA = p.pass(b, a)
	other.Wait()
	return fromA, fromB
}

func (p *pair) reset() {
	Reset(p.a)
	Reset(p.b)
}

// pass does not splice: that takes two pipes for each idle connection, and writes in pieces that pacing slows.
func (p *pair) pass(to, from Conn) (total int64) {
	for small := make([]byte, smallBytes); ; {
		n, readErr, writeErr := move(to, from, small)
		switch total += int64(n); {
		case writeErr != nil:
			// A server can answer and hang up while its client still sends.
			p.broken.Store(true)
			p.timer.Reset(lastWords)
		case readErr == nil:
			if p.halfOpen.Load() && !p.broken.Load() {
				p.timer.Reset(halfOpenTimeout)
			}
			continue
		case errors.Is(readErr, io.EOF) && !p.broken.Load() && to.CloseWrite() == nil:
			p.halfOpen.Store(true)
			p.timer.Reset(halfOpenTimeout)
		default:
			p.reset()
		}
		return total
	}
}

// move passes on one read. It takes a large buffer only for bytes that are there, so an idle connection holds none.
func move(to io.Writer, from io.Reader, buffer []byte) (n int, readErr, writeErr error) {
	if waiting(from) > len(buffer) {
		large, _ := largeBuffers.Get().(*[largeBytes]byte)
		defer largeBuffers.Put(large)
		buffer = large[:]
	}
	if n, readErr = from.Read(buffer); n > 0 {
		n, writeErr = to.Write(buffer[:n])
	}
	return n, readErr, writeErr
}

// Buffered returns conn for a caller that has read ahead: reads go through r.
func Buffered(conn Conn, r io.Reader) Conn { return buffered{conn, r} }

type buffered struct {
	Conn
	reader io.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }
