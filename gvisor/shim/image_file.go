package shim

import (
	"bufio"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/minio/sio"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

// part returns one of the files, and how it is encrypted. Each has a key of its own, so none can stand in for another.
func (m *image) part(name string) (*os.File, sio.Config, error) {
	place := slices.Index(gvisorapi.ImageFiles, name)
	if place < 0 {
		return nil, sio.Config{}, os.ErrNotExist
	}
	key, err := hkdf.Key(sha256.New, m.Key, nil, name, 32)
	return m.files[place], sio.Config{MinVersion: sio.Version20, Key: key}, err
}

// A partWriter encrypts on its caller's thread, and writes to the file on another.
type partWriter struct {
	plain  io.WriteCloser
	buffer *bufio.Writer
	pipe   *io.PipeWriter
	stored chan error
}

func (m *image) writer(name string) (*partWriter, error) {
	const batchBytes = 512 << 10
	file, cipher, err := m.part(name)
	if err != nil {
		return nil, err
	}
	batches, pipe := io.Pipe()
	w := &partWriter{buffer: bufio.NewWriterSize(pipe, batchBytes), pipe: pipe, stored: make(chan error, 1)}
	if w.plain, err = sio.EncryptWriter(w.buffer, cipher); err != nil {
		return nil, err
	}
	go func() {
		_, err := io.CopyBuffer(boundedFile{file, m}, batches, make([]byte, batchBytes))
		batches.CloseWithError(err)
		w.stored <- err
	}()
	return w, nil
}

func (w *partWriter) Write(p []byte) (int, error) {
	populate(p, unix.MADV_POPULATE_READ)
	return w.plain.Write(p)
}

func (w *partWriter) Close() error {
	return errors.Join(w.plain.Close(), w.buffer.Flush(), w.pipe.Close(), <-w.stored)
}

// populate maps a range of the Sentry's memory at once, which is much quicker than a fault for each page.
func populate(pages []byte, advice int) {
	_ = unix.Madvise(pages, advice) // it refuses a buffer that starts within a page
}

type boundedFile struct {
	file  *os.File
	image *image
}

func (b boundedFile) Write(p []byte) (int, error) {
	if b.image.written.Add(int64(len(p))) > b.image.MaxBytes {
		return 0, fmt.Errorf("it is larger than the %d MiB that there is room for", b.image.MaxBytes>>20)
	}
	return b.file.Write(p)
}

func (m *image) reader(name string) (*io.SectionReader, error) {
	file, cipher, err := m.part(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size, err := sio.DecryptedSize(uint64(info.Size()))
	if err != nil {
		m.damaged.Store(true)
		return nil, err
	}
	plain, err := sio.DecryptReaderAt(file, cipher)
	return io.NewSectionReader(partReader{plain, m}, 0, int64(size)), err
}

type partReader struct {
	plain io.ReaderAt
	image *image
}

func (r partReader) ReadAt(p []byte, offset int64) (int, error) {
	populate(p, unix.MADV_POPULATE_WRITE)
	n, err := r.plain.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		r.image.damaged.Store(true)
	}
	return n, err
}
