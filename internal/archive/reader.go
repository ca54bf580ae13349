package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxEntries bounds the memory that an archive of endless folders can take.
const maxEntries = 5_000_000

// ErrInvalid marks a fault of the archive, as opposed to one of the destination.
var ErrInvalid = errors.New("not a usable tar archive")

// Totals counts the entries of an archive, and the bytes of its files.
type Totals struct {
	Entries int
	Bytes   int64
}

// A Reader yields the files, folders and links of an archive, each with a clean, local name.
type Reader struct {
	// Totals is of the entries that Next has returned.
	Totals
	entries *tar.Reader
	source  *endDetector
}

// NewReader reads an archive from r.
func NewReader(r io.Reader) *Reader {
	source := &endDetector{Reader: r}
	return &Reader{entries: tar.NewReader(source), source: source}
}

// Next returns the next entry, or [io.EOF] if the archive is complete.
func (r *Reader) Next() (*tar.Header, error) {
	for {
		header, err := r.entries.Next()
		switch {
		// Package tar takes an archive that stops between two entries for a whole one.
		case errors.Is(err, io.EOF) && r.source.ended:
			return nil, fmt.Errorf("%w: it stops before the two empty blocks that end one", ErrInvalid)
		case errors.Is(err, io.EOF):
			return nil, err
		case err != nil:
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		if failure, ok := header.PAXRecords[failureRecord]; ok {
			return nil, fmt.Errorf("%w: its sender could not finish it: %s", ErrInvalid, failure)
		}
		header.Name = path.Clean(strings.TrimLeft(header.Name, "/"))
		if !filepath.IsLocal(header.Name) {
			return nil, fmt.Errorf("%w: the entry %q leads outside the folder", ErrInvalid, header.Name)
		}
		wanted := []byte{tar.TypeReg, tar.TypeGNUSparse, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}
		if header.Name != "." && slices.Contains(wanted, header.Typeflag) {
			return header, r.count(header)
		}
	}
}

func (r *Reader) count(header *tar.Header) error {
	r.Entries++
	if header.Typeflag != tar.TypeDir {
		r.Bytes += header.Size
	}
	if r.Entries > maxEntries {
		return fmt.Errorf("%w: it has more than %d entries", ErrInvalid, maxEntries)
	}
	return nil
}

// Read reads the content of the current entry.
func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.entries.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return n, err
}

// An endDetector notes whether a read has come up short.
type endDetector struct {
	io.Reader
	ended bool
}

func (d *endDetector) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if n < len(p) && errors.Is(err, io.EOF) {
		d.ended = true
	}
	return n, err
}
