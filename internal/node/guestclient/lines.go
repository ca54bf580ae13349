package guestclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// maxSkippedBytes bounds the part of a file that is searched for the first line to read.
const maxSkippedBytes = 1 << 30

// ReadWholeLines is [Client.ReadFile] for a reader of text: a part ends with a line, or else with a word.
func (c *Client) ReadWholeLines(ctx context.Context, r api.ReadFileRequest) (api.FileContent, error) {
	part, err := c.ReadFile(ctx, r)
	if err != nil || !part.More || part.Encoding != api.UTF8 {
		return part, err
	}
	part, _, err = c.readLines(ctx, r)
	return part, err
}

// ReadLineRange returns the whole lines from start_line to end_line, or as many of them as fit.
func (c *Client) ReadLineRange(ctx context.Context, r api.ReadFileRequest) (api.FileContent, error) {
	r.StartLine = cmp.Or(r.StartLine, 1)
	switch {
	case r.Offset != 0 || r.Encoding == api.Base64:
		return api.FileContent{}, api.Errorf(api.InvalidArgument,
			"start_line and end_line select lines of text; leave out offset and encoding, or else those two")
	case r.EndLine != 0 && r.EndLine < r.StartLine:
		return api.FileContent{}, api.Errorf(api.InvalidArgument, "end_line must be at least start_line")
	}
	part, lines, err := c.readLines(ctx, r)
	part.StartLine = r.StartLine
	if lines > 0 {
		part.EndLine = r.StartLine + lines - 1
	}
	switch {
	case !part.More:
	case lines > 0 && part.EndLine == r.EndLine:
		part.More = false
	case lines == 0:
		part.Note = "The line is longer than max_bytes. Raise that, or pass next_offset as offset, without lines."
	default:
		part.Note = "The range is longer than max_bytes. Raise that, or pass the line after end_line as start_line."
	}
	return part, err
}

// readLines finds the lines in the file's own bytes, which it shows to nobody, and then reads them masked.
// It also returns how many it has read whole.
func (c *Client) readLines(ctx context.Context, r api.ReadFileRequest) (api.FileContent, int, error) {
	r.Encoding = api.UTF8
	span, err := c.findLines(ctx, r, int64(r.MaxBytes))
	if err != nil {
		return api.FileContent{}, 0, err
	}
	// A mark is longer or shorter than its secret, so only a masked read tells how much of the file fits.
	hasRange, end := r.EndLine != 0 && r.StartLine+span.lines > r.EndLine, int64(math.MaxInt64)
	if hasRange {
		end = span.to
	}
	part, err := c.readSpan(ctx, r, span.from, end)
	if err != nil || hasRange && part.NextOffset >= end {
		return part, span.lines, err
	}
	if part.Masked || part.NextOffset < span.to {
		rest := r
		rest.Offset, rest.StartLine = span.from, 1
		if r.EndLine != 0 {
			rest.EndLine -= r.StartLine - 1
		}
		if span, err = c.findLines(ctx, rest, max(0, part.NextOffset-span.from)); err != nil {
			return api.FileContent{}, 0, err
		}
	}
	if part.NextOffset != span.to {
		part, err = c.readSpan(ctx, r, span.from, span.to)
	}
	return part, span.lines, err
}

// readSpan returns the masked text between two offsets, or as much of it as fits in max_bytes.
func (c *Client) readSpan(ctx context.Context, r api.ReadFileRequest, from, to int64) (api.FileContent, error) {
	room := r.MaxBytes
	r.Offset, r.MaxBytes = from, int(max(1, min(int64(room), to-from)))
	all, err := c.ReadFile(ctx, r)
	content := []byte(all.Content)
	// A part with marks can end early, since the limit counts both them and their secrets.
	for err == nil && all.More && all.NextOffset < to && len(content) < room {
		r.Offset, r.MaxBytes = all.NextOffset, int(min(int64(room-len(content)), to-all.NextOffset))
		var next api.FileContent
		next, err = c.ReadFile(ctx, r)
		if next.NextOffset <= all.NextOffset || len(content)+len(next.Content) > room {
			break
		}
		content = append(content, next.Content...)
		next.Masked, next.Lossy = all.Masked || next.Masked, all.Lossy || next.Lossy
		all = next
	}
	all.Content = string(content)
	return all, err
}

// A lineSpan is where some lines are in a file. With no lines, it is the start of one.
type lineSpan struct {
	from, to int64
	lines    int
}

var errFoundLines = errors.New("the lines are found")

func (c *Client) findLines(ctx context.Context, r api.ReadFileRequest, room int64) (lineSpan, error) {
	f := lineFinder{toSkip: max(0, r.StartLine-1), room: room, at: r.Offset}
	f.from, f.to = r.Offset, r.Offset
	if r.EndLine != 0 {
		f.wanted = r.EndLine - r.StartLine + 1
	}
	read := &guestapi.Read{Path: pathOf(r.AtPath), Offset: r.Offset}
	if f.toSkip == 0 {
		read.Limit = room + 1
	}
	_, err := c.download(ctx, guestapi.Request{Read: read}, &f, maxTransferBytes)
	switch {
	case errors.Is(err, errFoundLines):
	case err != nil:
		return lineSpan{}, err
	case r.StartLine > 1 && (f.toSkip > 0 || f.at == f.from):
		lines := r.StartLine - 1 - f.toSkip
		if f.at > f.from {
			lines++ // the last has no newline
		}
		return lineSpan{}, api.Errorf(api.InvalidArgument, "start_line is past the end of the file, at line %d", lines)
	case f.at > f.to:
		f.to = f.at
		f.lines++
	}
	return f.lineSpan, nil
}

// A lineFinder is written a file, and fails with errFoundLines once it knows its span.
type lineFinder struct {
	lineSpan
	// wanted is 0 for as many lines as fit in room.
	toSkip, wanted int
	room, at       int64
	// wordEnd is where a first line that does not fit is cut, if that wastes little of the room.
	wordEnd int64
}

func (f *lineFinder) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		start, isWhole := f.at, line[len(line)-1] == '\n'
		f.at += int64(len(line))
		if f.toSkip > 0 {
			if isWhole {
				f.toSkip--
				f.from, f.to = f.at, f.at
			}
			continue
		}
		limit := f.from + f.room
		if space := bytes.LastIndexAny(line[:min(f.at, limit)-start], " \t"); space >= 0 {
			f.wordEnd = start + int64(space) + 1
		}
		if f.at > limit {
			if f.lines == 0 && f.wordEnd >= limit-f.room/4 && f.wordEnd > f.from {
				f.to = f.wordEnd
			} else if f.lines == 0 {
				f.to = limit
			}
			return 0, errFoundLines
		}
		if isWhole {
			f.to = f.at
			f.lines++
		}
		if f.wanted > 0 && f.lines == f.wanted {
			return 0, errFoundLines
		}
	}
	if f.toSkip > 0 && f.at > maxSkippedBytes {
		return 0, api.Errorf(api.TooLarge,
			"start_line is past the first %d GiB of the file; use offset, or a command such as sed",
			maxSkippedBytes>>30)
	}
	return len(data), nil
}
