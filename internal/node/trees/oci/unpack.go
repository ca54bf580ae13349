package oci

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"
	"github.com/moby/sys/user"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

var errDigest = invalid("its content does not match its digest, so it is damaged or has been tampered with")

// A Meter is told how an unpacking goes.
type Meter interface {
	// Received is told of bytes as they come.
	Received(n int)
	// Reserve is asked before each file is written. Its error ends the unpacking, and is returned as it is.
	Reserve(bytes int64) error
}

// Unpack makes an empty folder a layer that holds the image's files, with the given ids.
// After an error, delete the folder.
func (s *Source) Unpack(folder string, owner ids.Range, meter Meter) error {
	root := trees.CopyIn(folder, owner)
	if err := errors.Join(os.Mkdir(root, 0o755), os.Chown(root, owner.Host(0), owner.Host(0))); err != nil {
		return err
	}
	for i, open := range s.layers {
		if err := apply(root, open, s.config.RootFS.DiffIDs[i], owner, meter); err != nil {
			return err
		}
	}
	if err := image.Furnish(root, owner, s.config.Config.Env); err != nil {
		return err
	}
	size, err := disk.Measure(root)
	if errors.Is(err, disk.ErrTooDeep) {
		return invalid("its %v", err)
	}
	if err != nil {
		return err
	}
	notes, _ := json.Marshal(Notes{Env: s.config.Config.Env, Bytes: size})
	return os.WriteFile(filepath.Join(folder, notesFile), notes, 0o600)
}

// apply adds one layer, and carries out its whiteouts.
func apply(root string, open func() (io.ReadCloser, error), want v1.Hash, owner ids.Range, meter Meter) error {
	compressed, err := open()
	if err != nil {
		return explain(err)
	}
	defer compressed.Close()
	input := &metered{Reader: compressed, meter: meter}
	plain, err := compression.DecompressStream(input)
	if err != nil {
		return input.blame()
	}
	defer plain.Close()

	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		mapping := []user.IDMap{{ParentID: int64(owner.Host(0)), Count: ids.Nobody + 2}}
		options := &archive.TarOptions{IDMap: user.IdentityMapping{UIDMaps: mapping, GIDMaps: mapping}}
		_, err := archive.UnpackLayer(root, reader, options)
		if err == nil {
			_, _ = io.Copy(io.Discard, reader)
		}
		reader.CloseWithError(errUnwanted)
		unpacked <- err
	}()
	sum := sha256.New()
	content := io.TeeReader(plain, sum)
	err = defuse(tar.NewReader(content), writer, root, owner, meter)
	if err == nil {
		// The digest covers the padding too, of which there is never much.
		_, err = io.Copy(io.Discard, io.LimitReader(content, maxDocumentBytes))
	}
	writer.CloseWithError(err)
	unpackErr := <-unpacked
	refusal, refused := errors.AsType[refusalError](err)
	switch errno, _ := errors.AsType[syscall.Errno](unpackErr); {
	case refused:
		return refusal.error
	case err != nil && !errors.Is(err, errUnwanted):
		return input.blame()
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EIO:
		return unpackErr
	case unpackErr != nil:
		return invalid("a layer of it cannot be unpacked: %.256s", strings.ReplaceAll(unpackErr.Error(), root, ""))
	case hex.EncodeToString(sum.Sum(nil)) != want.Hex:
		return errDigest
	}
	return nil
}

var errUnwanted = errors.New("the unpacking has ended")

// metered reports what it reads, and remembers why it could not.
type metered struct {
	io.Reader
	meter Meter
	err   atomic.Pointer[error]
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.meter.Received(n)
	if err != nil && !errors.Is(err, io.EOF) {
		m.err.Store(&err)
	}
	return n, err
}

// blame returns why a layer could not be read: it did not arrive, or it is not what it should be.
func (m *metered) blame() error {
	if err := m.err.Load(); err != nil {
		return explain(*err)
	}
	return errDigest
}
