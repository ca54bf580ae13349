package outlog

import (
	"bytes"
	"hash/crc32"
	"testing"
)

// FuzzReader holds that whatever a guest leaves in a log, a read is bounded, moves forward and is consistent.
func FuzzReader(f *testing.F) {
	for _, h := range []header{{State{Size: 9}, 1, 4}, {State{Size: 9 * segmentBytes, Unwritten: 1}, 1, 4}, {State{Size: 1 << 60}, 0, 2}} {
		f.Add(append(h.encode(), "some text"...), int64(3), uint16(100))
	}
	f.Fuzz(func(t *testing.T, file []byte, cursor int64, limit uint16) {
		if file = bytes.Clone(file); len(file) >= headerBytes {
			order.PutUint32(file[60:], crc32.ChecksumIEEE(file[:60])) // as a guest can
		}
		cursor = max(cursor, 0)
		span, err := NewReader(bytes.NewReader(file)).Read(cursor, int(limit))
		if err != nil {
			return
		}
		covered := 0
		for _, run := range span.Runs {
			if run.From != covered || run.To <= run.From {
				t.Fatalf("the runs %v do not follow one another", span.Runs)
			}
			covered = run.To
		}
		if covered != len(span.Data) || covered > int(limit) || span.Start < min(cursor, span.State.Size) || span.End() > span.State.Size {
			t.Fatalf("from %d: %d bytes at %d, with runs over %d, of %+v", cursor, len(span.Data), span.Start, covered, span.State)
		}
	})
}
