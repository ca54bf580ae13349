package outlog

import (
	"bytes"
	"cmp"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// A Writer appends to a log. It is not safe for concurrent use.
type Writer struct {
	file      io.WriterAt
	header    header
	lastTags  byte // the tags of the bytes since the last multiple of 8
	hasStderr bool // until then, every tag is the zero of a sparse file
}

// NewWriter starts the log of the command pid in an empty file. Once more than
// limit bytes are appended, it keeps the first quarter and the newest rest.
func NewWriter(file io.WriterAt, limit int64, pid int) *Writer {
	segments := (max(limit, MinCap) + segmentBytes - 1) / segmentBytes
	head := segments / 4
	return &Writer{file: file, header: header{
		State: State{PID: pid},
		head:  head,
		ring:  segments - head + 1, // one more, for the append in progress
	}}
}

// Append adds output. What the disk refuses is counted in [State.Unwritten],
// since a full disk must not stall the command.
func (w *Writer) Append(stream Stream, data []byte) {
	for len(data) > 0 {
		n := min(len(data), int(segmentBytes-w.header.Size%segmentBytes))
		if err := w.store(stream, data[:n]); err != nil {
			w.header.Unwritten += int64(n)
		}
		_ = w.commit() // the next commit covers for one that fails
		data = data[n:]
	}
}

// Size returns how many bytes have been appended.
func (w *Writer) Size() int64 { return w.header.Size }

// End records how the command ended, and returns that: with the host's disk as its limit if
// output was lost. Children that outlive the command may still append.
func (w *Writer) End(ending Ending) Ending {
	if w.header.Unwritten > 0 {
		ending.Limit = cmp.Or(ending.Limit, api.LimitHostDisk)
	}
	w.header.Ending = ending
	_ = w.commit() // if the disk refuses, the caller still passes the ending on
	return ending
}

// store writes data that lies within one segment.
func (w *Writer) store(stream Stream, data []byte) error {
	dataAt, tagAt := w.header.position(w.header.Size)
	if _, err := w.file.WriteAt(data, dataAt); err != nil {
		return err
	}
	w.hasStderr = w.hasStderr || stream == Stderr
	if w.hasStderr {
		tags := w.tags(stream, len(data))
		if _, err := w.file.WriteAt(tags, tagAt); err != nil {
			return err
		}
		w.lastTags = tags[len(tags)-1]
	}
	w.header.Size += int64(len(data))
	return nil
}

// tags returns the tag bytes that cover the next n bytes of output.
func (w *Writer) tags(stream Stream, n int) []byte {
	used := int(w.header.Size % 8)
	tags := bytes.Repeat([]byte{0xff * byte(stream)}, (used+n+7)/8)
	earlier := byte(1)<<used - 1
	tags[0] = w.lastTags&earlier | tags[0]&^earlier
	return tags
}

func (w *Writer) commit() error {
	_, err := w.file.WriteAt(w.header.encode(), 0)
	return err
}
