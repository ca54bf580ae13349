// Package oci gets container images, from registries and from archives, and unpacks them.
//
// [Fetch] and [ReadArchive] return a [Source], whose every byte is checked
// against its digest as [Source.Unpack] makes a layer of it.
package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxLayers = 256
	// maxDocumentBytes bounds a manifest or a configuration.
	maxDocumentBytes = 8 << 20
	// notesFile, in an unpacked image, has what is needed of its configuration.
	notesFile = "image.json"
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
	case len(s.layers) > maxLayers:
		return invalid("it has more than %d layers", maxLayers)
	}
	return nil
}

// Notes are what is known of an unpacked image.
type Notes struct {
	Env   []string `json:"env"`
	Bytes int64    `json:"bytes"`
}

// ReadNotes returns those of the image in a folder.
func ReadNotes(folder string) (notes Notes, err error) {
	encoded, err := os.ReadFile(filepath.Join(folder, notesFile))
	if err != nil {
		return notes, err
	}
	return notes, json.Unmarshal(encoded, &notes)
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
