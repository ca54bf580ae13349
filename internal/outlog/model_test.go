package outlog

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

// A disk is a sparse file in memory.
type disk struct {
	content []byte
	full    bool
	// The hooks let the other side act between two system calls.
	beforeRead, beforeWrite func()
}

// interrupt calls a hook, which is not interrupted in turn.
func (d *disk) interrupt(hook func()) {
	if read, write := d.beforeRead, d.beforeWrite; hook != nil {
		d.beforeRead, d.beforeWrite = nil, nil
		hook()
		d.beforeRead, d.beforeWrite = read, write
	}
}

func (d *disk) ReadAt(p []byte, at int64) (int, error) {
	d.interrupt(d.beforeRead)
	return bytes.NewReader(d.content).ReadAt(p, at)
}

func (d *disk) WriteAt(p []byte, at int64) (int, error) {
	d.interrupt(d.beforeWrite)
	if d.full && at > 0 {
		return 0, syscall.ENOSPC
	}
	d.content = append(d.content, make([]byte, max(0, int(at)+len(p)-len(d.content)))...)
	return copy(d.content[at:], p), nil
}

// noise is what commands print. No stretch of it looks like another.
var noise = func() []byte {
	b := make([]byte, 1<<22)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A model is a log that keeps everything: the output is noise, and here is the stream of each byte.
type model struct{ streams []byte }

func (m *model) size() int64 { return int64(len(m.streams)) }

// print adds n bytes, and returns them.
func (m *model) print(stream Stream, n int) []byte {
	from := len(m.streams)
	to := min(from+n, len(noise))
	m.streams = append(m.streams, bytes.Repeat([]byte{byte(stream)}, to-from)...)
	return noise[from:to]
}

// verify returns an error unless a span has the bytes and streams that belong at its place.
func (m *model) verify(span Span) error {
	if span.End() > m.size() || !bytes.Equal(span.Data, noise[span.Start:span.End()]) {
		return fmt.Errorf("wrong bytes from %d to %d", span.Start, span.End())
	}
	var streams []byte
	for i, run := range span.Runs {
		if run.From != len(streams) || run.To <= run.From || i > 0 && run.Stream == span.Runs[i-1].Stream {
			return fmt.Errorf("the runs from %d are malformed: %v", span.Start, span.Runs)
		}
		streams = append(streams, bytes.Repeat([]byte{byte(run.Stream)}, run.To-run.From)...)
	}
	if !bytes.Equal(streams, m.streams[span.Start:span.End()]) {
		return fmt.Errorf("wrong streams from %d: %v", span.Start, span.Runs)
	}
	return nil
}

var anyStream = rapid.SampledFrom([]Stream{Stdout, Stderr})

// amount draws up to a number of segments, and favours the edges of tag bytes and of segments.
func amount(t *rapid.T, label string, segments int64) int64 {
	within := rapid.OneOf(rapid.Int64Range(-9, 9), rapid.Int64Range(0, segmentBytes))
	return max(0, rapid.Int64Range(0, segments).Draw(t, label+" segments")*segmentBytes+within.Draw(t, label+" bytes"))
}

func TestReadsMatchTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file disk
		var m model
		var unwritten int64
		limit := amount(t, "cap", 9)
		w := NewWriter(&file, limit, 1)
		// A log keeps the first quarter of its cap, and the rest of it from the end, in whole segments.
		segments := (max(limit, MinCap) + segmentBytes - 1) / segmentBytes
		head, newest := segments/4*segmentBytes, (segments-segments/4)*segmentBytes
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				stream := anyStream.Draw(t, "stream")
				w.Append(stream, m.print(stream, int(amount(t, "length", 3))))
			},
			"append to a full disk": func(t *rapid.T) {
				n := amount(t, "length", 1)
				file.full, unwritten = true, unwritten+n
				w.Append(anyStream.Draw(t, "stream"), noise[:n])
				file.full = false
			},
			"read": func(t *rapid.T) {
				cursor, most := amount(t, "cursor", m.size()/segmentBytes+1), amount(t, "limit", 3)
				span, err := NewReader(&file).Read(cursor, int(most))
				defer span.Release()
				if err == nil {
					err = m.verify(span)
				}
				if err != nil {
					t.Fatal(err)
				}
				start, end := min(cursor, m.size()), m.size()
				if kept := (m.size() - newest) / segmentBytes * segmentBytes; kept > head && start < head {
					end = head
				} else if kept > head {
					start = max(start, kept)
				}
				if end = min(end, start+most); span.Start != start || span.End() != end {
					t.Fatalf("read from %d to %d, want from %d to %d", span.Start, span.End(), start, end)
				}
			},
			"": func(t *rapid.T) {
				if state, err := NewReader(&file).State(); err != nil || state.Size != m.size() || state.Unwritten != unwritten {
					t.Fatalf("got %+v and %v, want %d bytes and %d unwritten", state, err, m.size(), unwritten)
				}
				if most := headerBytes + (segments+1)*(segmentBytes+tagBytes); int64(len(file.content)) > most {
					t.Fatalf("the file has %d bytes, want at most %d", len(file.content), most)
				}
			},
		})
	})
}

// Each side acts between any two system calls of the other. A reader in the
// middle of an append also sees what a writer that died there would leave.
func TestInterleavedReadsAreNeverWrong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file disk
		var m model
		w := NewWriter(&file, MinCap, 1)
		write := func() {
			stream := anyStream.Draw(t, "stream")
			w.Append(stream, m.print(stream, int(amount(t, "length", 3))))
		}
		read := func() {
			span, err := NewReader(&file).Read(amount(t, "cursor", m.size()/segmentBytes), 2*segmentBytes)
			if err == nil {
				err = m.verify(span)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		file.beforeRead, file.beforeWrite = write, read
		for range 3 {
			write()
			read()
		}
	})
}

func TestReaderRacesWriterOnARealFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var m model
	var parts [][]byte
	for m.size() < int64(len(noise)) {
		parts = append(parts, m.print(Stream(len(parts)%2), 1+len(parts)*97%9001))
	}
	written := make(chan struct{})
	defer func() { <-written }()
	go func() {
		defer close(written)
		w := NewWriter(file, MinCap, 1)
		for i, part := range parts {
			w.Append(Stream(i%2), part)
		}
	}()
	for cursor, over := int64(0), false; cursor < m.size(); {
		select {
		case <-written:
			over = true
		default:
		}
		span, err := NewReader(file).Read(cursor, 5000)
		if err == nil {
			err = m.verify(span)
		}
		if err == nil && over && len(span.Data) == 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil || span.Start < cursor {
			t.Fatalf("a read at %d starts at %d, with the error %v", cursor, span.Start, err)
		}
		cursor = span.End()
	}
}
