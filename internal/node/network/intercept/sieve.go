package intercept

import (
	"bytes"
	"errors"
	"io"

	"github.com/sublet-sh/sublet/internal/mask"
)

// A sieve replaces values in a reply as it arrives. It holds back what [mask.Set.Unfinished] names,
// however long the reply pauses, so at most 7 bytes of a value pass and no other text is delayed.
type sieve struct {
	// values are each named by what takes its place.
	values *mask.Set
	// keepLength overwrites a value with stars instead, for a format that states its lengths.
	keepLength bool
	// moreIsDue says that the text has a known length.
	// Its last bytes then wait for the next, and none of a value passes.
	moreIsDue bool

	text []byte
	done int // how much of text has been passed on, and is kept for a value that began there
}

// pass returns what data releases, which with all set is everything.
func (s *sieve) pass(data []byte, all bool) (out []byte) {
	s.text = append(s.text, data...)
	end := len(s.text)
	if !all && s.moreIsDue {
		end -= s.values.Reach()
	} else if !all {
		end = s.values.Unfinished(s.text)
	}
	end = max(end, s.done)
	for _, span := range s.values.Find(s.text) {
		if span.To <= s.done || span.From >= end {
			continue
		}
		from := max(s.done, span.From)
		out = append(out, s.text[s.done:from]...)
		if s.keepLength {
			out = append(out, bytes.Repeat([]byte("*"), span.To-from)...)
		} else {
			out = append(out, span.Name...)
		}
		s.done = span.To
		end = max(end, span.To)
	}
	out = append(out, s.text[s.done:end]...)
	kept := max(0, end-s.values.Reach())
	s.text = s.text[:copy(s.text, s.text[kept:])]
	s.done = end - kept
	return out
}

// A sievedReader reads a text with its values replaced. If the text breaks off, what was held back is dropped.
type sievedReader struct {
	source io.Reader
	sieve  sieve

	ready []byte
	err   error
}

func (r *sievedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		r.ready = r.sieve.pass(p[:n], errors.Is(r.err, io.EOF))
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// A checkedBody is a reply's body, read through a check for values.
type checkedBody struct {
	io.Closer
	checked io.Reader
	// atEnd is called once the trailers are there.
	atEnd func()
}

func (b *checkedBody) Read(p []byte) (int, error) {
	n, err := b.checked.Read(p)
	if errors.Is(err, io.EOF) {
		b.atEnd()
	}
	return n, err
}
