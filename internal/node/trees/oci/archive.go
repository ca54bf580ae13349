package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/go-archive/compression"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
)

// maxIndexDepth bounds indexes that name indexes.
const maxIndexDepth = 4

// An index names an image by these.
const nameAnnotation, referenceAnnotation = "io.containerd.image.name", "org.opencontainers.image.ref.name"

// ReadArchive returns the images in what "docker save" writes, or in an OCI archive. Either
// may be compressed. The images' layers stay in scratch, which must be empty, and kept open.
func ReadArchive(r io.Reader, scratch *os.Root) ([]*Source, error) {
	plain, err := compression.DecompressStream(r)
	if err != nil {
		return nil, invalid("it is not a tar archive")
	}
	defer plain.Close()
	if _, err := archive.Unpack(plain, scratch); errors.Is(err, archive.ErrInvalid) && api.CodeOf(err) == "" {
		return nil, invalid("it is %v", archive.ErrInvalid)
	} else if err != nil {
		return nil, err
	}
	files := layout{scratch}
	var saved tarball.Manifest
	var index v1.IndexManifest
	var sources []*Source
	switch {
	case files.decode("manifest.json", &saved) == nil:
		sources, err = files.saved(saved)
	case files.decode("index.json", &index) == nil:
		sources, err = files.indexed(index, 0)
	default:
		return nil, invalid(`it has neither the manifest.json of "docker save" nor the index.json of an OCI archive. ` +
			`If it is a plain root file system, make an image of it first: ` +
			`docker import FILE IMAGE && docker save IMAGE | sublet image import -`)
	}
	if err == nil && len(sources) == 0 {
		err = invalid("it has no image for %s", platform)
	}
	return sources, err
}

// A layout is an archive that has been unpacked.
type layout struct{ *os.Root }

func (l layout) saved(manifest tarball.Manifest) (sources []*Source, err error) {
	for _, entry := range manifest {
		config, err := l.document(entry.Config)
		if err != nil {
			return nil, err
		}
		source, err := l.source(config, entry.Layers)
		if err != nil {
			return nil, err
		}
		// Docker names the file after its digest.
		claimed := path.Base(entry.Config)
		if len(claimed) >= len(source.ID.Hex) && !strings.Contains(claimed, source.ID.Hex) {
			return nil, errDigest
		}
		source.Names = entry.RepoTags
		sources = append(sources, source)
	}
	return sources, nil
}

func (l layout) indexed(index v1.IndexManifest, depth int) (sources []*Source, err error) {
	for _, entry := range index.Manifests {
		if entry.Platform != nil && !entry.Platform.Satisfies(platform) || depth == maxIndexDepth {
			continue
		}
		found, err := l.described(entry, depth)
		if err != nil {
			return nil, err
		}
		for _, source := range found {
			source.Digest = entry.Digest.String()
			// The second is often a bare tag, which is no name.
			tag := entry.Annotations[referenceAnnotation]
			if !strings.ContainsAny(tag, ":/") {
				tag = ""
			}
			if name := cmp.Or(entry.Annotations[nameAnnotation], tag); name != "" {
				source.Names = []string{name}
			}
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

func (l layout) described(entry v1.Descriptor, depth int) ([]*Source, error) {
	encoded, err := l.blob(entry.Digest)
	if err != nil {
		return nil, err
	}
	var inner v1.IndexManifest
	var manifest v1.Manifest
	if errors.Join(json.Unmarshal(encoded, &inner), json.Unmarshal(encoded, &manifest)) != nil {
		return nil, invalid("a manifest in it is not JSON of the right form")
	}
	if entry.MediaType.IsIndex() {
		return l.indexed(inner, depth+1)
	}
	config, err := l.blob(manifest.Config.Digest)
	if err != nil {
		return nil, err
	}
	var layers []string
	for _, layer := range manifest.Layers {
		layers = append(layers, blobPath(layer.Digest))
	}
	source, err := l.source(config, layers)
	return []*Source{source}, err
}

func (l layout) source(config []byte, layers []string) (*Source, error) {
	source := &Source{}
	for _, name := range layers {
		info, err := l.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return nil, invalid("it lacks the layer %.128q", name)
		}
		source.Bytes += info.Size()
		source.layers = append(source.layers, func() (io.ReadCloser, error) { return l.Open(name) })
	}
	return source, source.configure(config)
}

func blobPath(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

func (l layout) blob(digest v1.Hash) ([]byte, error) {
	content, err := l.document(blobPath(digest))
	if actual, _, _ := v1.SHA256(bytes.NewReader(content)); err == nil && actual != digest {
		return nil, errDigest
	}
	return content, err
}

func (l layout) document(name string) ([]byte, error) {
	if info, err := l.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxDocumentBytes {
		return nil, invalid("%.128q is missing from it, or larger than %d MiB", name, maxDocumentBytes>>20)
	}
	return fs.ReadFile(l.FS(), path.Clean(name))
}

func (l layout) decode(name string, into any) error {
	content, err := l.document(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}
