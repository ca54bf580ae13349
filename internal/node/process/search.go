package process

import (
	"bytes"
	"context"
	"regexp"
	"sort"

	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	// windowBytes is how much of a log is searched at a time, and so the longest line.
	windowBytes = 1 << 20
	// overlapBytes is the longest match of wait_for that can span two reads.
	overlapBytes = 8 << 10
)

// A matcher looks for a pattern in output as it arrives.
type matcher struct {
	pattern *regexp.Regexp
	format  format
	cursor  int64
	recent  []byte // the end of what was scanned
	matched bool
}

// scan searches the output that has arrived since the last call.
func (m *matcher) scan(ctx context.Context, p *Process) (bool, error) {
	for size := p.Size(); !m.matched && m.cursor < size && ctx.Err() == nil; {
		span, err := p.read(m.cursor, windowBytes)
		if err != nil || span.End() <= m.cursor {
			return false, err
		}
		if span.Start > m.cursor {
			m.recent = nil
		}
		m.cursor = span.End()
		m.recent = append(m.recent, span.Data...)
		m.matched = m.pattern.Match(m.format.clean(m.recent))
		if extra := len(m.recent) - overlapBytes; extra > 0 {
			// Start at a line if there is one, or ^ could match in the middle of it.
			m.recent = bytes.Clone(m.recent[extra+bytes.IndexByte(m.recent[extra:], '\n')+1:])
		}
	}
	return m.matched, ctx.Err()
}

// matchingLines returns the lines that match grep, from cursor on, as a span each.
func (r *reading) matchingLines(ctx context.Context, cursor int64) (page, error) {
	p := r.process
	g := grepping{reading: r, page: page{cursor: cursor, ending: p.Ending()}, room: r.query.MaxBytes}
	size := p.Size()
	for g.page.cursor = min(cursor, size); g.page.cursor < size && ctx.Err() == nil; {
		span, err := p.read(g.page.cursor, windowBytes)
		if err != nil || span.End() <= g.page.cursor {
			return g.page, err
		}
		g.page.dropped += span.Start - g.page.cursor
		if !g.search(span) {
			break
		}
	}
	return g.page, ctx.Err()
}

type grepping struct {
	*reading
	page page
	room int
}

// search adds the matching lines of a span, and reports whether to go on after it.
func (g *grepping) search(span outlog.Span) bool {
	g.page.cursor = span.Start
	for line := range bytes.Lines(span.Data) {
		unfinished := !bytes.HasSuffix(line, []byte("\n"))
		if unfinished && len(span.Data) == windowBytes && len(line) < windowBytes {
			return true // the next window has all of it
		}
		if !g.grep.Match(g.format.clean(bytes.TrimRight(line, "\r\n"))) {
			if unfinished && span.End() == span.State.Size && g.page.ending.Reason == "" {
				return false // it may match once it is finished
			}
		} else if !g.add(span, line) {
			g.page.more = g.page.cursor < span.State.Size
			return false
		}
		g.page.cursor += int64(len(line))
	}
	return true
}

// add adds the line at the cursor, and reports whether it fitted. A first line
// that does not fit is cut, and counts as read.
func (g *grepping) add(span outlog.Span, line []byte) bool {
	fits := len(line) <= g.room
	if !fits && len(g.page.spans) > 0 {
		return false
	}
	shown := line[:text.Cut(line, g.room)]
	from := int(g.page.cursor - span.Start)
	run := span.Runs[sort.Search(len(span.Runs), func(i int) bool { return span.Runs[i].To > from })]
	g.page.spans = append(g.page.spans, outlog.Span{
		Start: g.page.cursor,
		Data:  bytes.Clone(shown),
		Runs:  []outlog.Run{{Stream: run.Stream, To: len(shown)}},
	})
	g.room -= len(shown)
	if !fits {
		g.page.cursor += int64(len(line))
	}
	return fits
}
