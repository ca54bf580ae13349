package outlog

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// A busyFile has its writer print before each read of a segment.
type busyFile struct {
	*os.File
	print func()
}

func (f busyFile) ReadAt(p []byte, at int64) (int, error) {
	if at > 0 {
		f.print()
	}
	return f.File.ReadAt(p, at)
}

// outputAt returns a part of an endless output, in which each lap of a ring differs from the last.
func outputAt(cursor int64, count int) []byte {
	output := make([]byte, count)
	for i := range output {
		output[i] = byte((cursor + int64(i)) % 251)
	}
	return output
}

func TestCopyOfAGrowingLogHasNoWrongByte(t *testing.T) {
	const limit = 16 * segmentBytes
	for perRead, keepsUp := range map[int]bool{0: true, 100: true, segmentBytes / 2: true, 3 * segmentBytes: false} {
		create := func() *os.File {
			file, err := os.Create(filepath.Join(t.TempDir(), "log"))
			testenv.Check(t, err)
			t.Cleanup(func() { file.Close() })
			return file
		}
		original, copied := create(), create()
		writer := NewWriter(original, limit, 1)
		writer.Append(Stdout, outputAt(0, 2*limit-50))
		busy := busyFile{original, func() { writer.Append(Stdout, outputAt(writer.Size(), perRead)) }}
		testenv.Check(t, NewReader(busy).Copy(copied))

		var cursor int64
		for {
			span, err := NewReader(copied).Read(cursor, limit)
			testenv.Check(t, err)
			if len(span.Data) == 0 {
				break
			}
			testenv.Equal(t, "the bytes are right", bytes.Equal(span.Data, outputAt(span.Start, len(span.Data))), true)
			cursor = span.End()
		}
		testenv.Equal(t, "it has the start", cursor > 0, true)
		testenv.Equal(t, "it has the end too", cursor >= 2*limit-50, keepsUp)
	}
}
