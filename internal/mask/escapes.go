package mask

import (
	"bytes"
	"sort"

	"github.com/sublet-sh/sublet/internal/text"
)

// maxEscapeBytes is the longest run of escapes that a secret can span. It bounds what a stream holds back.
const maxEscapeBytes = 256

// scan also finds a secret that a terminal's escapes split, as grep's colours do,
// since whoever shows the text without them joins it again.
func (s *Set) scan(data []byte) *findings {
	found := s.scanBytes(data)
	if bytes.IndexByte(data, text.Esc) < 0 {
		return found
	}
	v := visibleOf(data)
	joined := s.scanBytes(v.text)
	for _, span := range joined.spans {
		found.spans = append(found.spans, Span{v.origin(span.From), v.origin(span.To-1) + 1, span.Name})
	}
	if hold := min(joined.hold, s.Unfinished(v.text)); hold < len(v.text) {
		found.hold = min(found.hold, v.origin(hold))
	}
	if joined.keep < len(v.text) {
		found.keep = min(found.keep, v.origin(joined.keep))
	}
	return found
}

// visible is a text without its escapes.
type visible struct {
	text   []byte
	pieces []piece
}

// A piece is a stretch between escapes: where it starts without them, and with them.
type piece struct{ at, origin int }

func visibleOf(data []byte) visible {
	v := visible{text: make([]byte, 0, len(data))}
	end := 0
	add := func(from, to int) {
		if from-end > maxEscapeBytes {
			from = end // they count as text
		}
		v.pieces = append(v.pieces, piece{len(v.text), from})
		v.text = append(v.text, data[from:to]...)
		end = to
	}
	text.BetweenEscapes(data, add)
	add(len(data), len(data))
	return v
}

// origin returns where a visible byte is among the escapes.
func (v visible) origin(at int) int {
	p := v.pieces[sort.Search(len(v.pieces), func(i int) bool { return v.pieces[i].at > at })-1]
	return p.origin + at - p.at
}
