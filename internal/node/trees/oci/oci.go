// Package oci gets container images, from registries and from archives, unpacks them, and packs them again.
//
// [Fetch] and [ReadArchive] return a [Source], whose every byte is checked against its digest
// as [Source.Apply] unpacks one of its layers. [WriteArchive] goes the other way.
package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
)

const (
	// MaxLayers bounds those of one image.
	MaxLayers = 256
	// maxDocumentBytes bounds a manifest or a configuration.
	maxDocumentBytes = 8 << 20
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// A Source is an image that has yet to be unpacked.
type Source struct {
	// Names are those that an archive gives it.
	Names []string
	// ID is the digest of its configuration, and so stands for all its content.
	ID v1.Hash
	// Digest is that of its manifest, where it has one.
	Digest string
	// Bytes is the size of its layers as they come.
	Bytes int64

	config *v1.ConfigFile
	layers []func() (io.ReadCloser, error)
}

// An InvalidError is a fault of an image, in words that its user may see.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }

func invalid(format string, args ...any) error { return InvalidError(fmt.Sprintf(format, args...)) }

// configure reads the configuration, once the layers are known.
func (s *Source) configure(encoded []byte) (err error) {
	s.ID, _, _ = v1.SHA256(bytes.NewReader(encoded))
	if err := json.Unmarshal(encoded, &s.config); err != nil || s.config == nil {
		return invalid("its configuration is not that of a container image")
	}
	switch c := s.config; {
	case c.OS != "" && c.OS != platform.OS || c.Architecture != "" && c.Architecture != platform.Architecture:
		return invalid("it is for %.32s/%.32s, and this machine is %s", c.OS, c.Architecture, platform)
	case len(c.RootFS.DiffIDs) != len(s.layers):
		return invalid("its configuration and its manifest disagree on its layers")
	case len(s.layers) > MaxLayers:
		return invalid("it has more than %d layers", MaxLayers)
	}
	return nil
}

// Config returns the image's configuration.
func (s *Source) Config() *v1.ConfigFile { return s.config }

// ChainIDs returns, from the bottom up, a digest for each layer that also stands for all beneath it.
func (s *Source) ChainIDs() (chain []string) {
	var digests []digest.Digest
	for _, id := range s.config.RootFS.DiffIDs {
		digests = append(digests, digest.Digest(id.String()))
	}
	for _, id := range identity.ChainIDs(digests) {
		chain = append(chain, id.Encoded())
	}
	return chain
}

// Familiar returns an image's name as people write it, such as python:3.12, and always with its tag or digest.
func Familiar(text string) (string, error) {
	reference, err := name.ParseReference(text)
	// A registry may resolve such a part, and so serve another repository than the name seems to say.
	leadsElsewhere := func(part string) bool { return part == "" || part == "." || part == ".." }
	if err != nil || slices.ContainsFunc(strings.Split(reference.Context().Name(), "/"), leadsElsewhere) {
		return "", errors.New("not the name of an image")
	}
	full := reference.Name()
	rest, onHub := strings.CutPrefix(full, name.DefaultRegistry+"/")
	// The short form must read back as the same image.
	if short := strings.TrimPrefix(rest, "library/"); onHub {
		if again, err := name.ParseReference(short); err == nil && again.Name() == full {
			return short, nil
		}
	}
	return full, nil
}
