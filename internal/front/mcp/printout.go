package mcp

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front/mcp/screen"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/text"
)

// windowBytes is how much of each end of an output is read again, where redraws have used up max_bytes.
const windowBytes = 1 << 20

// A source is the call that a result came from. Through it, output is read again as by any caller, and on any node.
type source struct {
	call      op.Call
	arguments map[string]json.RawMessage
}

// number returns an argument that the decoder has accepted, or 0 if it is absent.
func number(argument json.RawMessage) int64 {
	parsed, _ := strconv.ParseFloat(strings.Trim(string(argument), `" `), 64)
	return int64(parsed)
}

func (s source) maxBytes() int {
	if given := number(s.arguments["max_bytes"]); given > 0 {
		return int(given)
	}
	return s.call.Defaults.MaxBytes
}

// A printout is the two streams of a command for the text block, and the note that is true of them.
type printout struct {
	sections []section
	note     string
	// isReread says that they have more than the result does.
	isReread bool
}

// printout collapses redraws first, and cuts to max_bytes afterwards.
func (s source) printout(ctx context.Context, processID, stdout, stderr, note string) printout {
	plain := printout{sections: []section{printed(api.Stdout, stdout), printed(api.Stderr, stderr)}, note: note}
	rest, isCut := process.WithoutGapNote(note)
	room := s.maxBytes()
	if !isCut || room >= windowBytes || !screen.Draws(stdout+stderr) {
		return plain
	}
	head, tail, gap, ok := s.readEnds(ctx, processID)
	if !ok {
		return plain
	}
	streams := [2]ends{endsOf(api.Stdout, head, tail, gap), endsOf(api.Stderr, head, tail, gap)}
	wide := printout{note: rest, isReread: true}
	for i, stream := range streams {
		wide.sections = append(wide.sections, stream.section(max(room/2, room-streams[1-i].size())))
	}
	if gap > 0 || streams[0].size()+streams[1].size() > room {
		wide.note = strings.TrimSpace(rest + " The middle of the output is omitted. " +
			"Read it with rent_get_process_output and this process_id, or search it with its grep.")
	}
	return wide
}

// readEnds returns the start and the end of a process's output, and how many bytes lie between.
func (s source) readEnds(ctx context.Context, processID string) (head, tail []api.Chunk, gap int64, ok bool) {
	var r api.ProcessOutputRequest
	r.ProcessID, r.MaxBytes = processID, windowBytes
	_ = json.Unmarshal(s.arguments["sandbox_id"], &r.SandboxID) // the decoder has accepted it
	start, err := op.Invoke[api.Output](ctx, s.call, "rent_get_process_output", r)
	if err != nil || start.DroppedBytes > 0 || !start.More {
		return start.Chunks, nil, 0, err == nil && start.DroppedBytes == 0
	}
	r.Cursor, r.TailBytes = start.Cursor, windowBytes
	end, err := op.Invoke[api.Output](ctx, s.call, "rent_get_process_output", r)
	if err != nil || end.DroppedBytes > 0 || len(end.Chunks) == 0 {
		return nil, nil, 0, false
	}
	return start.Chunks, end.Chunks, end.Chunks[0].Offset - start.Cursor, true
}

// ends are the collapsed start and end of one stream. With no gap, start has all of it.
type ends struct {
	stream     string
	start, end screen.Shown
	gap        int64
}

func endsOf(stream string, head, tail []api.Chunk, gap int64) ends {
	start, end := process.Join(head, stream), process.Join(tail, stream)
	if gap == 0 || start == "" || end == "" {
		return ends{stream: stream, start: screen.LastState(start + end)}
	}
	return ends{stream, screen.LastState(start), screen.LastState(end), gap}
}

func (e ends) size() int { return len(e.start.Text) + len(e.end.Text) }

func (e ends) section(room int) section {
	shown := screen.Shown{Dropped: e.start.Dropped || e.end.Dropped, HasReturns: e.start.HasReturns || e.end.HasReturns}
	if e.gap == 0 {
		shown.Text = text.Ends(e.start.Text, room)
	} else {
		shown.Text = text.Bridge(e.start.Text, e.end.Text, e.gap, room)
	}
	return sectionOf(e.stream, shown)
}

// A jobPage is a view of a job, with its output collapsed.
type jobPage struct {
	job          api.Job
	output, tail screen.Shown
}

// pageOf returns the page for a view, and whether that is within room.
func pageOf(job api.Job, room int) (_ jobPage, fits bool) {
	page := jobPage{job, screen.LastState(job.Output), screen.LastState(job.Tail)}
	page.tail.Text = text.End(page.tail.Text, room/4)
	return page, len(page.output.Text)+len(page.tail.Text) <= room
}

// jobPage returns the widest view of a job that fits in max_bytes once it is collapsed.
// Each is a real view, so reading on from its next_offset skips nothing.
func (s source) jobPage(ctx context.Context, job api.Job) jobPage {
	room := s.maxBytes()
	best, _ := pageOf(job, room)
	if !job.More || !screen.Draws(job.Output+job.Tail) {
		return best
	}
	var r api.GetJobRequest
	r.ProjectID, r.JobID, r.ResultOffset = s.call.Project, job.JobID, number(s.arguments["result_offset"])
	for low, high, size := room, windowBytes, windowBytes; high-low > max(room/8, 1); size = (low + high) / 2 {
		r.MaxBytes = size
		wider, err := op.Invoke[api.Job](ctx, s.call, "executor_job", r)
		if err != nil {
			break
		}
		if page, fits := pageOf(wider, room); fits {
			best, low = page, size
		} else {
			high = size
		}
	}
	return best
}
