package outlog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/api"
)

var sampleState = State{
	Size: 5*segmentBytes + 5, Unwritten: 4, PID: 258,
	Ending: Ending{Reason: api.ReasonSandboxEnded, ExitCode: 255, Signal: syscall.SIGKILL, At: time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)},
}

// sampleLog returns a log that uses every field, and has just come round its ring.
func sampleLog(t *testing.T) *disk {
	t.Helper()
	file := &disk{}
	w := NewWriter(file, MinCap, sampleState.PID)
	w.Append(Stdout, []byte("first"))
	w.Append(Stderr, []byte("second"))
	for segment := range int64(5) {
		w.Append(Stream(segment%2), bytes.Repeat([]byte{'0' + byte(segment)}, int((segment+1)*segmentBytes-w.Size())))
	}
	w.Append(Stdout, []byte("last\n"))
	file.full = true
	w.Append(Stdout, []byte("lost"))
	w.header.Ending = sampleState.Ending // End would add a limit, which logs of the first release lack
	if err := w.commit(); err != nil {
		t.Fatal(err)
	}
	return file
}

// dump returns a hex dump without the lines that repeat the one before.
func dump(content []byte) string {
	var kept strings.Builder
	previous := ""
	for line := range strings.Lines(hex.Dump(content)) {
		if _, rest, _ := strings.Cut(line, " "); rest != previous {
			kept.WriteString(line)
			previous = rest
		}
	}
	return kept.String()
}

// Logs and guests outlive an upgrade of the server, so nothing rewrites the
// golden file: another format needs another magic, and a reader of both.
func TestFormatIsPinned(t *testing.T) {
	want, err := os.ReadFile("testdata/slg1.hex")
	if err != nil {
		t.Fatal(err)
	}
	file := sampleLog(t)
	if diff := cmp.Diff(string(want), dump(file.content)); diff != "" {
		t.Errorf("the format has changed (-want +got):\n%s", diff)
	}
	got, err := NewReader(file).State()
	if diff := cmp.Diff(sampleState, got); diff != "" || err != nil {
		t.Errorf("error %v, state (-want +got):\n%s", err, diff)
	}
}

func TestEmptyFileIsAnEmptyLog(t *testing.T) {
	span, err := NewReader(&disk{}).Read(7, 100)
	if err != nil || span.End() != 0 || span.State != (State{}) {
		t.Errorf("got %+v and %v", span, err)
	}
}

func TestReleasedOutputShowsInNoOtherLog(t *testing.T) {
	file := &disk{}
	NewWriter(file, MinCap, 1).Append(Stderr, bytes.Repeat([]byte("x"), segmentBytes))
	cutShort := io.NewSectionReader(file, 0, headerBytes)
	for range 10 { // a pool may drop what it is given
		whole, wholeErr := NewReader(file).Read(0, segmentBytes)
		whole.Release()
		span, err := NewReader(cutShort).Read(0, segmentBytes)
		if err = errors.Join(wholeErr, err); err != nil || !bytes.Equal(span.Data, make([]byte, segmentBytes)) {
			t.Fatalf("a log with no data reads as %.9q, with the error %v", span.Data, err)
		}
	}
}

func TestDamagedHeadersAreErrors(t *testing.T) {
	intact := sampleLog(t).content[:headerBytes]
	damaged := [][]byte{
		[]byte("some other file\n"),
		intact[:headerBytes/2],
		// These have the right checksum.
		(&header{head: 1, ring: 0}).encode(),
		(&header{head: 1, ring: 4, State: State{Size: -1}}).encode(),
		(&header{head: 1, ring: 4, State: State{Size: math.MaxInt64}}).encode(),
		(&header{head: 1, ring: 4, State: State{Unwritten: -1}}).encode(),
	}
	for i := range intact {
		flipped := bytes.Clone(intact)
		flipped[i] ^= 1
		damaged = append(damaged, flipped)
	}
	for _, content := range damaged {
		if _, err := NewReader(bytes.NewReader(content)).Read(0, 100); !errors.Is(err, ErrDamaged) {
			t.Errorf("%x: got %v, want ErrDamaged", content, err)
		}
	}
}

// A guest can write any header with the right checksum, and change it in the middle of a read.
func TestAnyFileGivesAnErrorOrABoundedSpan(t *testing.T) {
	intact := sampleLog(t).content
	rapid.Check(t, func(t *rapid.T) {
		file := &disk{content: bytes.Clone(intact[:rapid.IntRange(headerBytes, len(intact)).Draw(t, "length")])}
		file.beforeRead = func() {
			file.content[rapid.IntRange(len(magic), 31).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			order.PutUint32(file.content[60:], crc32.ChecksumIEEE(file.content[:60]))
		}
		limit := int(amount(t, "limit", 2))
		span, err := NewReader(file).Read(rapid.OneOf(rapid.Int64Min(0), rapid.Just(amount(t, "near", 6))).Draw(t, "cursor"), limit)
		covered := 0
		for _, run := range span.Runs {
			covered += len(span.Data[run.From:run.To])
		}
		if err != nil && !errors.Is(err, ErrDamaged) || len(span.Data) > limit || covered != len(span.Data) || span.End() > span.State.Size {
			t.Fatalf("got %d bytes at %d of %d, runs over %d, and %v", len(span.Data), span.Start, span.State.Size, covered, err)
		}
	})
}
