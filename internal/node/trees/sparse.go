package trees

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A file with holes is in GNU's sparse format 1.0: its content is a list of extents, and then their data.
//
// Package tar cannot write that, and reads it only by returning every hole as zeros. So the records get their names
// after it has encoded them. And the minor version is spelt "00", which GNU tar takes as 0, and package tar
// as a format whose content it must leave alone.
const (
	sparsePrefix  = "GNU.sparse."
	standInPrefix = "GNU_sparse."
	tarBlockBytes = 512
	maxExtents    = 1 << 25
)

type extent struct{ offset, length int64 }

// extentsOf returns where a file, which may be changing, has data within its first so many bytes.
func extentsOf(file *os.File, size int64) (extents []extent, err error) {
	for offset := int64(0); offset < size; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if err == nil {
			offset, err = file.Seek(start, unix.SEEK_HOLE)
		}
		switch {
		case errors.Is(err, unix.ENXIO) || err == nil && start >= size:
			return extents, nil
		case err != nil:
			return nil, err
		case len(extents) == maxExtents-1:
			return nil, fmt.Errorf("it has more than %d holes; delete it", maxExtents)
		}
		extents = append(extents, extent{start, min(offset, size) - start})
	}
	return extents, nil
}

func bytesIn(extents []extent) (total int64) {
	for _, e := range extents {
		total += e.length
	}
	return total
}

func paddingAfter(size int64) int64 { return -size & (tarBlockBytes - 1) }

// encodeHeader returns all that comes before the data of an entry, which has the given extents.
func encodeHeader(header *tar.Header, extents []extent) ([]byte, error) {
	var list []byte
	standIns := 0
	if size := header.Size; bytesIn(extents) < size {
		list = encodeExtents(extents, size)
		header.Size = int64(len(list)) + bytesIn(extents)
		records := map[string]string{"major": "1", "minor": "00", "realsize": strconv.FormatInt(size, 10)}
		for name, value := range records {
			header.PAXRecords[standInPrefix+name] = value
		}
		standIns = len(records)
	}
	var buffer bytes.Buffer
	if err := tar.NewWriter(&buffer).WriteHeader(header); err != nil {
		return nil, err
	}
	// Records are sorted and follow the first block, so these come before any that has a name or an attribute in it.
	encoded := buffer.Bytes()
	records := encoded[tarBlockBytes:]
	copy(records, bytes.Replace(records, []byte(standInPrefix), []byte(sparsePrefix), standIns))
	return append(encoded, list...), nil
}

// encodeExtents ends the list with an empty extent, from which GNU tar takes the file's size.
func encodeExtents(extents []extent, size int64) []byte {
	list := fmt.Appendf(nil, "%d\n", len(extents)+1)
	for _, e := range extents {
		list = fmt.Appendf(list, "%d\n%d\n", e.offset, e.length)
	}
	list = fmt.Appendf(list, "%d\n0\n", size)
	return append(list, make([]byte, paddingAfter(int64(len(list))))...)
}

var errBadExtents = errors.New("its list of holes is damaged")

// writeContent fills an empty file from an entry, and writes nothing where that has a hole.
func writeContent(file *os.File, header *tar.Header, content io.Reader, buffer []byte) error {
	size, extents := header.Size, []extent{{0, header.Size}}
	if realSize, isSparse := header.PAXRecords[sparsePrefix+"realsize"]; isSparse {
		var err error
		if size, err = strconv.ParseInt(realSize, 10, 64); err != nil {
			return errBadExtents
		}
		buffered := bufio.NewReader(content)
		if extents, err = decodeExtents(buffered, size); err != nil {
			return err
		}
		content = buffered
	}
	for _, e := range extents {
		written, err := io.CopyBuffer(io.NewOffsetWriter(file, e.offset), io.LimitReader(content, e.length), buffer)
		if err != nil {
			return err
		} else if written < e.length {
			return errBadExtents
		}
	}
	return file.Truncate(size)
}

func decodeExtents(r *bufio.Reader, size int64) (extents []extent, err error) {
	var consumed int64
	next := func(least, most int64) (int64, error) {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return 0, fmt.Errorf("%w: %s", errBadExtents, err.Error()) // wrapped, io.EOF would mean a proper end
		}
		consumed += int64(len(line))
		n, err := strconv.ParseInt(strings.TrimSuffix(string(line), "\n"), 10, 64)
		if err != nil || n < least || n > most {
			return 0, errBadExtents
		}
		return n, nil
	}
	count, err := next(0, maxExtents)
	if err != nil {
		return nil, err
	}
	var e extent
	for range count {
		if e.offset, err = next(e.offset+e.length, size); err != nil {
			return nil, err
		}
		if e.length, err = next(0, size-e.offset); err != nil {
			return nil, err
		}
		extents = append(extents, e)
	}
	if _, err := r.Discard(int(paddingAfter(consumed))); err != nil {
		return nil, errBadExtents
	}
	return extents, nil
}
