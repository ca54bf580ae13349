package oci

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"
	"github.com/moby/sys/user"

	"github.com/sublet-sh/sublet/internal/node/ids"
)

var errDigest = invalid("its content does not match its digest, so it is damaged or has been tampered with")

// A Meter is told how an unpacking goes.
type Meter interface {
	// Received is told of bytes as they come.
	Received(n int)
	// Reserve is asked before each file is written. Its error ends the unpacking, and is returned as it is.
	Reserve(bytes int64) error
}

// Apply adds a layer, counted from the bottom, to a root that has those beneath it, and carries out its whiteouts.
// The files get the given ids. After an error, delete them.
func (s *Source) Apply(layer int, root string, owner ids.Range, meter Meter) error {
	compressed, err := s.layers[layer]()
	if err != nil {
		return explain(err)
	}
	defer compressed.Close()
	sum, err := Extraction{Root: root, IDs: owner, Meter: meter, isLayer: true}.run(compressed)
	if err == nil && sum != s.config.RootFS.DiffIDs[layer].Hex {
		return errDigest
	}
	return err
}

// Verify reads a layer only to check it against its digest.
func (s *Source) Verify(layer int, meter Meter) error {
	compressed, err := s.layers[layer]()
	if err != nil {
		return explain(err)
	}
	defer compressed.Close()
	input := &metered{Reader: compressed, meter: meter}
	plain, err := compression.DecompressStream(input)
	if err == nil {
		defer plain.Close()
		var sum v1.Hash
		if sum, _, err = v1.SHA256(plain); err == nil && sum == s.config.RootFS.DiffIDs[layer] {
			return nil
		}
	}
	return Extraction{isLayer: true}.blame(input)
}

// An Extraction is [Source.Apply] for any tar archive, which may be compressed.
type Extraction struct {
	Root  string
	IDs   ids.Range
	Meter Meter
	// Chown, if set, has the user and the group of all its files.
	Chown *[2]int

	isLayer bool
}

// Run unpacks an archive.
func (u Extraction) Run(archive io.Reader) error {
	_, err := u.run(archive)
	return err
}

// IsArchive reports whether a file starts like one that an [Extraction] takes.
func IsArchive(name string) bool {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	plain, err := compression.DecompressStream(file)
	if err != nil {
		return errors.Is(err, exec.ErrNotFound) // xz, which the extraction then asks for
	}
	defer plain.Close()
	_, err = tar.NewReader(plain).Next()
	return err == nil
}

// run returns the archive's SHA-256 without its compression, in hex.
func (u Extraction) run(compressed io.Reader) (string, error) {
	input := &metered{Reader: compressed, meter: u.Meter}
	plain, err := compression.DecompressStream(input)
	if errors.Is(err, exec.ErrNotFound) {
		return "", invalid("%s is compressed with xz, which is not installed on the server's machine", u.subject())
	} else if err != nil {
		return "", u.blame(input)
	}
	defer plain.Close()

	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		mapping := []user.IDMap{{ParentID: int64(u.IDs.Host(0)), Count: ids.Nobody + 2}}
		options := &archive.TarOptions{IDMap: user.IdentityMapping{UIDMaps: mapping, GIDMaps: mapping}}
		_, err := archive.UnpackLayer(u.Root, reader, options)
		if err == nil {
			_, _ = io.Copy(io.Discard, reader)
		}
		reader.CloseWithError(errUnwanted)
		unpacked <- err
	}()
	sum := sha256.New()
	content := io.TeeReader(plain, sum)
	err = u.defuse(tar.NewReader(content), writer, maxNamesBytes)
	if err == nil {
		// The digest covers the padding too, of which there is never much.
		_, err = io.Copy(io.Discard, io.LimitReader(content, maxDocumentBytes))
	}
	writer.CloseWithError(err)
	unpackErr := <-unpacked
	refusal, refused := errors.AsType[refusalError](err)
	switch errno, _ := errors.AsType[syscall.Errno](unpackErr); {
	case refused:
		return "", refusal.error
	case err != nil && !errors.Is(err, errUnwanted):
		return "", u.blame(input)
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EIO:
		return "", unpackErr
	case unpackErr != nil:
		cause := strings.ReplaceAll(unpackErr.Error(), u.Root, "")
		return "", invalid("%s cannot be unpacked: %.256s", u.subject(), cause)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// subject names the archive in a message.
func (u Extraction) subject() string {
	if u.isLayer {
		return "a layer of it"
	}
	return "it"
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

// blame returns why an archive could not be read: it did not arrive, or it is not what it should be.
func (u Extraction) blame(input *metered) error {
	switch err := input.err.Load(); {
	case u.isLayer && err != nil:
		return explain(*err)
	case u.isLayer:
		return errDigest
	case err != nil:
		return *err
	}
	return invalid("it is not a whole tar archive")
}
