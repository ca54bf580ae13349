package outlog

import (
	"errors"
	"io"
)

// maxCopyPasses bounds the tries to catch up with a writer.
const maxCopyPasses = 16

// Copy writes a log, which may be growing, to an empty file as it was at one moment. A plain copy could have
// newer output in the ring than its header says. A copy that the writer outruns gets only the output's start.
func (r Reader) Copy(to io.WriterAt) error {
	h, err := r.header()
	if err != nil {
		return err
	}
	if err := r.copySegments(to, &h, 0, min(h.Size, h.head*segmentBytes)); err != nil {
		return err
	}
	var copied int64
	for range maxCopyPasses {
		_, oldest := h.hole()
		from := max(copied, oldest)
		if err := r.copySegments(to, &h, from, h.Size); err != nil {
			return err
		}
		now, err := r.header()
		if err != nil {
			return err
		}
		if _, oldest = now.hole(); from >= h.Size || oldest <= from {
			return writeHeader(to, &h)
		}
		// What was overwritten lies in the hole of the next header.
		copied, h = h.Size, now
	}
	h.Size = h.head * segmentBytes
	return writeHeader(to, &h)
}

func writeHeader(to io.WriterAt, h *header) error {
	_, err := to.WriteAt(h.encode(), 0)
	return err
}

// copySegments copies those that have the output between two cursors, with their tags.
func (r Reader) copySegments(to io.WriterAt, h *header, from, end int64) error {
	buffer := make([]byte, segmentBytes+tagBytes)
	for cursor := from - from%segmentBytes; cursor < end; cursor += segmentBytes {
		at, _ := h.position(cursor)
		n, err := r.file.ReadAt(buffer, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if n == 0 {
			return ErrDamaged
		}
		if _, err := to.WriteAt(buffer[:n], at); err != nil {
			return err
		}
	}
	return nil
}
