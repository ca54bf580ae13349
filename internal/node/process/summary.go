package process

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	gapNote = "%d bytes are omitted between the start and the end of the output. " +
		"Read them with rent_get_process_output, with this process_id and cursor %d, or search them with its grep."
	// gapRoom is kept free for a mark in each stream, in replies of at least minMarked bytes.
	gapRoom, minMarked = 2 * text.GapRoom, 1024
)

var anyGapNote = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(gapNote), "%d", `\d+`) + " ?")
})

// WithoutGapNote returns a note without what [Process.Summary] says of the output that it omits, and whether it does.
func WithoutGapNote(note string) (rest string, found bool) {
	rest = anyGapNote().ReplaceAllString(note, "")
	return strings.TrimSpace(rest), rest != note
}

// Summary returns the command's output by stream: all of it, or if that is more
// than limit, its start and its end.
func (p *Process) Summary(limit int) (api.ExecResult, error) {
	all, err := p.page(0, limit, format{})
	if err != nil {
		return api.ExecResult{}, err
	}
	head := all
	tail := page{cursor: all.cursor, ending: all.ending}
	if all.more || all.dropped > 0 {
		if head, tail, err = p.bothEnds(limit); err != nil {
			return api.ExecResult{}, err
		}
	}
	start := p.output(head, format{})
	end := p.output(tail, format{})
	result := api.ExecResult{
		ProcessID: p.ID, Outcome: end.Outcome, Running: end.Running,
		OmittedBytes: tail.dropped, Lossy: start.Lossy || end.Lossy, Cursor: tail.cursor, Blocked: end.Blocked,
	}
	seam := ""
	if stored := result.OmittedBytes - tail.lost; stored > 0 {
		result.Note = fmt.Sprintf(gapNote, stored, head.cursor)
		if limit >= minMarked {
			seam = fmt.Sprintf(text.GapMark, stored)
		}
	}
	result.Note = strings.TrimSpace(result.Note + " " + end.Note)
	result.Stdout = splice(Join(start.Chunks, api.Stdout), seam, Join(end.Chunks, api.Stdout))
	result.Stderr = splice(Join(start.Chunks, api.Stderr), seam, Join(end.Chunks, api.Stderr))
	return result, nil
}

// Transcript returns both streams of a command's output as text: all of it, or if
// that is more than limit or no longer there, what is left of its start and its end.
func (l Logs) Transcript(id string, printed int64, limit int) (string, error) {
	p := l.Ended(id, Result{Printed: printed}, nil)
	head, err := p.page(0, limit, format{})
	if err != nil || !head.more && head.dropped == 0 {
		return Join(p.output(head, format{}).Chunks, ""), err
	}
	head, tail, err := p.bothEnds(limit)
	return Join(p.output(head, format{}).Chunks, "") + fmt.Sprintf(text.GapMark, tail.dropped) +
		Join(p.output(tail, format{}).Chunks, ""), err
}

// bothEnds returns the first and the last half of limit bytes. What lies between counts as dropped from the tail.
func (p *Process) bothEnds(limit int) (head, tail page, err error) {
	if limit >= minMarked {
		limit -= gapRoom
	}
	if head, err = p.page(0, (limit+1)/2, format{}); err != nil {
		return head, tail, err
	}
	if len(head.spans) > 1 {
		head.spans, head.cursor = head.spans[:1], head.spans[0].End() // stop at the hole
	} else if len(head.spans) == 0 {
		head.cursor = 0 // the whole log is gone
	}
	tail, err = p.tail(head.cursor, limit/2)
	return head, tail, err
}

// tail returns the last limit bytes after cursor, and counts those before them as dropped.
func (p *Process) tail(cursor int64, limit int) (page, error) {
	ending := p.Ending()
	start, err := p.tailStart(int64(limit), format{})
	if err != nil {
		return page{}, err
	}
	start = max(start, cursor)
	tail, err := p.page(start, max(limit, 1), format{})
	tail.ending = ending
	tail.dropped = tail.dropped + start - cursor
	return tail, err
}

// Tail returns the last limit bytes of the output after cursor, as text.
func (p *Process) Tail(cursor int64, limit int) (text string, lossy bool, err error) {
	tail, err := p.tail(cursor, limit)
	out := p.output(tail, format{})
	return Join(out.Chunks, ""), out.Lossy, err
}

// Join returns the text of the chunks from one stream, or from both if stream is empty.
func Join(chunks []api.Chunk, stream string) string {
	var joined strings.Builder
	for _, chunk := range chunks {
		if stream == "" || chunk.Stream == stream {
			joined.WriteString(chunk.Data)
		}
	}
	return joined.String()
}

func splice(start, seam, end string) string {
	if start == "" || end == "" {
		return start + end
	}
	return start + seam + end
}
