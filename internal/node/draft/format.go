package draft

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"
	"sync"
)

// A format is the hash function by which a repository names its objects.
type format string

const (
	formatSHA1   format = "sha1"
	formatSHA256 format = "sha256"
)

func (f format) newHash() hash.Hash {
	if f == formatSHA256 {
		return sha256.New()
	}
	return sha1.New()
}

func (f format) zeroID() string { return strings.Repeat("0", 2*f.newHash().Size()) }

func (f format) isID(text string) bool {
	return len(text) == len(f.zeroID()) && isHex(text)
}

func hexOf(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) }

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

// settings returns the start of the config of a repository in this format.
func (f format) settings(bare bool) string {
	if f == formatSHA256 {
		const extension = "[extensions]\n\tobjectformat = sha256\n"
		return fmt.Sprintf("[core]\n\trepositoryformatversion = 1\n\tbare = %t\n%s", bare, extension)
	}
	return fmt.Sprintf("[core]\n\trepositoryformatversion = 0\n\tbare = %t\n", bare)
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyBlob copies content of a known size, and returns its id.
func (f format) copyBlob(to io.Writer, content io.Reader, size int64) (string, error) {
	buffer, _ := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	sum := f.newHash()
	fmt.Fprintf(sum, "blob %d\x00", size)
	n, err := io.CopyBuffer(io.MultiWriter(sum, to), io.LimitReader(content, size), buffer[:])
	if err == nil && n != size {
		err = errChanged
	}
	return hexOf(sum), err
}

func (f format) emptyID() string {
	sum := f.newHash()
	sum.Write([]byte("blob 0\x00"))
	return hexOf(sum)
}
