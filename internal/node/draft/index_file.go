package draft

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
)

const maxIndexBytes = 256 << 20

var (
	// errOddIndex is for one that is damaged, split or sparse.
	errOddIndex = errors.New("the index cannot be read")
	errUnmerged = errors.New("the index has a conflict")
)

// parseIndex returns what an index has staged. Git must not read one that a sandbox has written.
func parseIndex(index []byte, f format) (map[string]entry, error) {
	const headerBytes, modeAt, idAt, extendedFlag, stageBits = 12, 24, 40, 0x4000, 0x3000
	staged := map[string]entry{}
	if len(index) == 0 {
		return staged, nil
	}
	if len(index) < headerBytes || string(index[:4]) != "DIRC" {
		return nil, errOddIndex
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	flagsAt := idAt + f.newHash().Size()
	rest := index[headerBytes:]
	var name string
	var nameBytes int // which from version 4 on can be far more than the index has
	for range count {
		nameAt := flagsAt + 2
		if len(rest) < nameAt+2 {
			return nil, errOddIndex
		}
		flags := binary.BigEndian.Uint16(rest[flagsAt:])
		if flags&stageBits != 0 {
			return nil, errUnmerged
		}
		if flags&extendedFlag != 0 {
			nameAt += 2
		}
		var length int
		name, length = readIndexName(rest[nameAt:], name, version)
		if nameBytes += len(name); name == "" || name[len(name)-1] == '/' || nameBytes > maxIndexBytes {
			return nil, errOddIndex
		}
		mode := strconv.FormatUint(uint64(binary.BigEndian.Uint32(rest[modeAt:])), 8)
		staged[name] = entryOf(mode, hex.EncodeToString(rest[idAt:flagsAt]))
		end := nameAt + length
		if version < 4 {
			end = (end + 7) &^ 7
		}
		rest = rest[min(end, len(rest)):]
	}
	if bytes.HasPrefix(rest, []byte("link")) {
		return nil, errOddIndex
	}
	return staged, nil
}

// readIndexName returns an entry's path and the bytes that it takes, or "" for a damaged one.
// From version 4 on, it starts with the number of bytes by which the last path differs at its end.
func readIndexName(from []byte, last string, version uint32) (name string, length int) {
	var shared string
	if version >= 4 {
		dropped := -1
		for more := true; more && length < len(from) && dropped <= len(last); length++ {
			dropped = (dropped+1)<<7 | int(from[length]&0x7f)
			more = from[length] >= 0x80
		}
		if dropped < 0 || dropped > len(last) {
			return "", 0
		}
		shared = last[:len(last)-dropped]
	}
	own, _, isEnded := bytes.Cut(from[length:], []byte{0})
	if !isEnded {
		return "", 0
	}
	return shared + string(own), length + len(own) + 1
}
