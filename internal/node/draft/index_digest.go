package draft

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

const maxIndexBytes = 256 << 20

// digestIndex returns a digest of what an index has staged, without the times that any git status refreshes.
// It returns "" for one that it cannot read. Git must not read an index that a sandbox has written.
func digestIndex(gitDir tree, f format) string {
	const headerBytes, modeAt, statBytes, extendedFlag = 12, 24, 40, 0x4000
	text, err := gitDir.text("index", maxIndexBytes)
	if err != nil || text != "" && (len(text) < headerBytes || text[:4] != "DIRC") {
		return ""
	}
	sum := sha256.New()
	if text == "" {
		return hexOf(sum)
	}
	index := []byte(text)
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	flagsAt := statBytes + f.newHash().Size()
	for rest := index[headerBytes:]; count > 0; count-- {
		nameAt := flagsAt + 2
		if len(rest) < nameAt+2 {
			return ""
		}
		if binary.BigEndian.Uint16(rest[flagsAt:])&extendedFlag != 0 {
			nameAt += 2
		}
		if version >= 4 {
			// A number, of bytes to drop from the last name, comes before the rest of this one.
			for nameAt < len(rest)-1 && rest[nameAt] >= 0x80 {
				nameAt++
			}
			nameAt++
		}
		length := bytes.IndexByte(rest[min(nameAt, len(rest)):], 0)
		if length < 0 {
			return ""
		}
		end := nameAt + length + 1
		sum.Write(rest[modeAt : modeAt+4])
		sum.Write(rest[statBytes:end])
		if version < 4 {
			end = (end + 7) &^ 7
		}
		rest = rest[min(end, len(rest)):]
	}
	return hexOf(sum)
}
