package text

import (
	"bytes"
	"errors"
	"strings"
)

// BOM is the byte order mark that some editors put at the start of a file.
const BOM = "\uFEFF"

// ErrUTF16 refuses a file as Windows PowerShell's ">" and Notepad's "Unicode" write it.
var ErrUTF16 = errors.New("it is in UTF-16; save it as UTF-8")

// IsUTF16 reports whether content starts with UTF-16's byte order mark, or is ASCII text in UTF-16 without one.
func IsUTF16(content []byte) bool {
	if bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return true
	}
	// A few characters decide, so that a letter beyond ASCII further on does not.
	const minBytes, sampleBytes = 8, 32
	sample := content[:min(len(content), sampleBytes)]
	littleEndian, bigEndian := len(sample) >= minBytes, len(sample) >= minBytes
	for i := 0; i+1 < len(sample); i += 2 {
		littleEndian = littleEndian && isASCIIText(sample[i]) && sample[i+1] == 0
		bigEndian = bigEndian && sample[i] == 0 && isASCIIText(sample[i+1])
	}
	return littleEndian || bigEndian
}

func isASCIIText(b byte) bool { return b >= ' ' && b <= '~' || b == '\t' || b == '\n' || b == '\r' }

// FromFile returns the text of a file that an editor may have saved, with LF line ends and no byte order mark.
// Its only error is [ErrUTF16].
func FromFile(content []byte) (string, error) {
	if IsUTF16(content) {
		return "", ErrUTF16
	}
	lines := strings.ReplaceAll(strings.ReplaceAll(string(content), "\r\n", "\n"), "\r", "\n")
	// Files that were joined, as a chain of certificates is, each bring their own mark.
	return strings.TrimLeft(strings.ReplaceAll(lines, "\n"+BOM, "\n"), BOM), nil
}
