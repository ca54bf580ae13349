package process

import (
	"fmt"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/text"
)

// A format says how bytes of output are shown.
type format struct {
	encoding  string
	stripANSI bool
}

func (f format) isText() bool { return f.encoding != api.Base64 }

func (f format) clean(data []byte) []byte {
	if !f.stripANSI {
		return data
	}
	cleaned := make([]byte, 0, len(data))
	text.BetweenEscapes(data, func(from, to int) { cleaned = append(cleaned, data[from:to]...) })
	return cleaned
}

// whole returns the length of data without what only later bytes can complete.
func (f format) whole(data []byte) int {
	if f.stripANSI {
		from := max(0, len(data)-512)
		if end := from + text.BetweenEscapes(data[from:], func(int, int) {}); end < len(data) {
			return end
		}
	}
	return text.Whole(data)
}

// A page is the output for one reply.
type page struct {
	spans   []outlog.Span
	cursor  int64 // after the spans
	more    bool
	dropped int64
	// lost is the part of dropped that the disk had no room for.
	lost int64
	// ending is from before the log was read, so once it is set the output is complete.
	ending outlog.Ending
}

func (pg *page) empty() bool { return len(pg.spans) == 0 && pg.dropped == 0 }

func (pg *page) release() {
	for _, span := range pg.spans {
		span.Release()
	}
}

// page reads up to limit bytes from cursor on, across the log's hole if there is one.
func (p *Process) page(cursor int64, limit int, f format) (page, error) {
	pg := page{cursor: cursor, ending: p.Ending()}
	for range 2 {
		span, err := p.read(pg.cursor, limit+utf8.UTFMax)
		if err != nil {
			return page{}, err
		}
		if span.Start > pg.cursor {
			if f.isText() {
				span.Slice(text.Remnant(span.Data), len(span.Data))
			}
			pg.dropped += span.Start - pg.cursor
		}
		cut := len(span.Data) > limit
		pg.more = cut || span.End() < span.State.Size
		span.Slice(0, f.fit(span.Data, limit, !pg.more && pg.ending.Reason == ""))
		pg.cursor = span.End()
		if len(span.Data) > 0 {
			pg.spans = append(pg.spans, span)
		}
		pg.more = pg.more && pg.cursor < span.State.Size
		if !pg.more && pg.ending.Reason != "" {
			pg.lost = span.State.Unwritten
			pg.dropped += pg.lost
		}
		limit -= len(span.Data)
		if cut || !pg.more || limit < utf8.UTFMax {
			break
		}
	}
	return pg, nil
}

// fit returns how much of data goes into a reply. If growing, the rest of its
// last character may be yet to come.
func (f format) fit(data []byte, limit int, growing bool) int {
	switch {
	case !f.isText():
		return min(len(data), limit)
	case len(data) > limit:
		if n := f.whole(data[:limit]); n > 0 {
			return n
		}
		return text.Cut(data, limit)
	case growing:
		return f.whole(data)
	}
	return len(data)
}

// tailStart returns the cursor of the first character within the last n bytes.
func (p *Process) tailStart(n int64, f format) (int64, error) {
	start := max(0, p.Size()-n)
	if start == 0 || !f.isText() {
		return start, nil
	}
	span, err := p.read(start, utf8.UTFMax)
	if span.Start > start {
		return start, err // in the hole, which the page reports
	}
	return start + int64(text.Remnant(span.Data)), err
}

// output returns a page as callers see it.
func (p *Process) output(pg page, f format) api.Output {
	out := api.Output{
		ProcessID: p.ID, Running: pg.ending.Reason == "", Outcome: Outcome(pg.ending),
		Chunks: []api.Chunk{}, Cursor: pg.cursor, More: pg.more, DroppedBytes: pg.dropped,
		Blocked: api.Blocked{BlockedHosts: p.Blocked()},
	}
	if pg.lost > 0 {
		out.Note = fmt.Sprintf("%d bytes of the output are lost, because the server's disk was full.", pg.lost)
	}
	for _, span := range pg.spans {
		for _, run := range span.Runs {
			data, lossy := text.Encode(f.clean(span.Data[run.From:run.To]), f.encoding)
			out.Chunks = append(out.Chunks, api.Chunk{
				Stream: run.Stream.String(), Data: data, Offset: span.Start + int64(run.From),
			})
			out.Lossy = out.Lossy || lossy
		}
	}
	return out
}
