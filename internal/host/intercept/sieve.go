package intercept

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/guest/mask"
)

// quiet is how long a reply must pause in the middle of a word before that is passed on.
const quiet = 2 * time.Second

// A sieve replaces values in a reply as it arrives.
//
// What it holds back must not depend on how much of a value a text has. A sandbox
// can have a host repeat a guess, and would learn a byte at a time from where the
// reply is cut. So it holds back the last word, whatever that is.
type sieve struct {
	// values are each named by what takes its place.
	values *mask.Set
	// unusual holds the values' bytes, some of which would not otherwise be part of a word.
	unusual string

	text []byte
	done int // how much of text has been passed on, and is kept for a value that began there
}

func (s *sieve) inWord(b byte) bool {
	letter := b | 0x20
	return letter >= 'a' && letter <= 'z' || b >= '0' && b <= '9' || strings.IndexByte(`-_.~+/=%\`, b) >= 0 || strings.IndexByte(s.unusual, b) >= 0
}

// pass returns what data releases, which with all set is everything.
func (s *sieve) pass(data []byte, all bool) (out []byte) {
	s.text = append(s.text, data...)
	end, reach := len(s.text), s.values.Reach()
	for !all && end > max(s.done, len(s.text)-reach) && s.inWord(s.text[end-1]) {
		end--
	}
	for _, span := range s.values.Find(s.text) {
		if span.To > s.done && span.From < end {
			out = append(append(out, s.text[s.done:max(s.done, span.From)]...), span.Name...)
			s.done, end = span.To, max(end, span.To)
		}
	}
	out = append(out, s.text[s.done:end]...)
	kept := max(0, end-reach)
	s.text, s.done = s.text[:copy(s.text, s.text[kept:])], end-kept
	return out
}

// A sievedBody is a reply's body with its values replaced.
type sievedBody struct {
	io.Closer
	source io.Reader
	sieve  sieve
	// atEnd is called once the trailers are there.
	atEnd func()

	buffer  []byte
	reading chan int // gets the length of the read in progress, if there is one
	readErr error    // of that read
	ready   bytes.Reader
	err     error
}

func (b *sievedBody) Read(p []byte) (int, error) {
	for b.ready.Len() == 0 && b.err == nil {
		b.ready.Reset(b.next())
	}
	if b.ready.Len() == 0 {
		return 0, b.err
	}
	return b.ready.Read(p)
}

func (b *sievedBody) next() []byte {
	if b.buffer == nil {
		b.buffer = make([]byte, 32<<10)
	}
	if b.reading == nil {
		reading := make(chan int, 1)
		b.reading = reading
		go func() {
			var n int
			n, b.readErr = b.source.Read(b.buffer)
			reading <- n
		}()
	}
	var pause <-chan time.Time
	if b.sieve.done < len(b.sieve.text) {
		pause = time.After(quiet)
	}
	select {
	case <-pause:
		return b.sieve.pass(nil, true)
	case n := <-b.reading:
		b.reading, b.err = nil, b.readErr
		complete := errors.Is(b.err, io.EOF)
		if complete {
			b.atEnd()
		}
		return b.sieve.pass(b.buffer[:n], complete)
	}
}
