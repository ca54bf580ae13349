package outlog

import (
	"errors"
	"io"
	"math/bits"
	"runtime"
	"slices"
	"sync"
)

// A Reader reads a log that may still grow. It trusts nothing in the file.
type Reader struct{ file io.ReaderAt }

// NewReader returns a reader of file. An empty file is an empty log.
func NewReader(file io.ReaderAt) Reader { return Reader{file} }

// A Span is an unbroken stretch of output.
type Span struct {
	Start int64 // the cursor of Data[0]; past the requested one if that was dropped
	Data  []byte
	Runs  []Run // they cover Data, in order
	State State

	buffer *[]byte // behind Data
}

// A Run is a stretch of a span from one stream: Data[From:To].
type Run struct {
	Stream   Stream
	From, To int
}

// End returns the cursor after the span.
func (s *Span) End() int64 { return s.Start + int64(len(s.Data)) }

// buffers has the memory of released spans.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Release lets a later read overwrite Data. It is optional, and spares the
// reader of a flood most of its work, which would be collecting garbage.
func (s *Span) Release() {
	if s.buffer != nil {
		buffers.Put(s.buffer)
		s.Data, s.Runs, s.buffer = nil, nil, nil
	}
}

func newSpan(start int64, size int, state State) Span {
	if size < segmentBytes {
		return Span{Start: start, Data: make([]byte, size), State: state}
	}
	buffer, _ := buffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], size)
	return Span{Start: start, Data: (*buffer)[:size], State: state, buffer: buffer}
}

// State returns what the log says now.
func (r Reader) State() (State, error) {
	h, err := r.header()
	return h.State, err
}

// Read returns up to limit bytes from cursor on. It stops short at the hole of a
// log that is past its cap, and skips the hole if cursor lies in it.
func (r Reader) Read(cursor int64, limit int) (Span, error) {
	h, err := r.header()
	if err != nil {
		return Span{}, err
	}
	start := min(cursor, h.Size)
	end := h.Size
	holeFrom, holeTo := h.hole()
	if start >= holeFrom {
		start = max(start, holeTo)
	} else if holeFrom < holeTo {
		end = holeFrom
	}
	span := newSpan(start, int(min(int64(limit), end-start)), h.State)
	if err := r.fill(&h, &span); err != nil || span.End() <= holeFrom {
		return span, err
	}

	// The writer may have come round the ring meanwhile.
	if h, err = r.header(); err != nil {
		return Span{}, err
	}
	_, holeTo = h.hole()
	switch {
	case holeTo == holeFrom:
	case span.Start < holeFrom:
		span.Slice(0, int(holeFrom-span.Start))
	case span.Start < holeTo:
		span.Slice(int(min(holeTo, span.End())-span.Start), len(span.Data))
	}
	return span, nil
}

// Slice narrows the span to Data[from:to].
func (s *Span) Slice(from, to int) {
	var runs []Run
	for _, run := range s.Runs {
		run.From = max(run.From, from) - from
		run.To = min(run.To, to) - from
		if run.From < run.To {
			runs = append(runs, run)
		}
	}
	s.Start += int64(from)
	s.Data = s.Data[from:to]
	s.Runs = runs
}

func (r Reader) header() (h header, err error) {
	// A read that overlaps the writer's commit fails the checksum.
	for range 100 {
		var b [headerBytes]byte
		if err := r.readSparse(b[:], 0); err != nil {
			return header{}, err
		}
		if b == [headerBytes]byte{} {
			return header{head: 1, ring: 2}, nil
		}
		if h, err = decodeHeader(b[:]); err == nil {
			break
		}
		runtime.Gosched()
	}
	return h, err
}

func (r Reader) fill(h *header, span *Span) error {
	room := make([]byte, min(len(span.Data)/8+2, tagBytes))
	for done := 0; done < len(span.Data); {
		cursor := span.Start + int64(done)
		n := min(len(span.Data)-done, int(segmentBytes-cursor%segmentBytes))
		dataAt, tagAt := h.position(cursor)
		skip := int(cursor % 8)
		tags := room[:(skip+n+7)/8]
		if err := errors.Join(r.readSparse(span.Data[done:done+n], dataAt), r.readSparse(tags, tagAt)); err != nil {
			return err
		}
		span.addRuns(tags, skip, n)
		done += n
	}
	return nil
}

// addRuns extends Runs by n bytes, whose tags start skip bits into tags.
func (s *Span) addRuns(tags []byte, skip, n int) {
	for bit, end := skip, skip+n; bit < end; {
		rest := tags[bit/8] >> (bit % 8)
		stream := Stream(rest & 1)
		same := min(bits.TrailingZeros8(rest^0xff*byte(stream)), 8-bit%8, end-bit)
		if same == 8 {
			for whole := -uint64(stream); bit+same+64 <= end && order.Uint64(tags[(bit+same)/8:]) == whole; {
				same += 64
			}
		}
		last := len(s.Runs) - 1
		switch {
		case last < 0:
			s.Runs = append(s.Runs, Run{stream, 0, same})
		case s.Runs[last].Stream == stream:
			s.Runs[last].To += same
		default:
			s.Runs = append(s.Runs, Run{stream, s.Runs[last].To, s.Runs[last].To + same})
		}
		bit += same
	}
}

// readSparse leaves zeros where the file ends early.
func (r Reader) readSparse(b []byte, offset int64) error {
	n, err := r.file.ReadAt(b, offset)
	if !errors.Is(err, io.EOF) {
		return err
	}
	clear(b[n:])
	return nil
}
