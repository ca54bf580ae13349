package oci

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteArchive writes an OCI archive of one image, whose layers are given from the bottom up.
// It has the manifest of "docker save" too. Whatever can be refused is refused before the first write.
func WriteArchive(ctx context.Context, w io.Writer, name string, config v1.ConfigFile, layers []StoredLayer) error {
	// A blob's name is its digest, so each layer is packed twice. That takes no disk.
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{}}
	config.RootFS, config.History = v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}, nil
	config.OS, config.Architecture = platform.OS, platform.Architecture
	saved := tarball.Descriptor{RepoTags: []string{name}}
	for _, layer := range layers {
		described, err := describe(types.OCIUncompressedLayer, func(w io.Writer) error { return layer.pack(ctx, w) })
		if err != nil {
			return err
		}
		manifest.Layers = append(manifest.Layers, described)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, described.Digest)
		// Builders fail on an image whose history does not match its layers. It has no commands, which may hold keys.
		config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: "sublet"})
		saved.Layers = append(saved.Layers, blobPath(described.Digest))
	}

	buffered := bufio.NewWriterSize(w, 256<<10)
	out := &archiveWriter{Writer: tar.NewWriter(buffered)}
	out.addJSON("oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"})
	manifest.Config = out.addBlob(types.OCIConfigJSON, config)
	saved.Config = blobPath(manifest.Config.Digest)
	entry := out.addBlob(manifest.MediaType, manifest)
	entry.Platform = &platform
	entry.Annotations = map[string]string{nameAnnotation: name, referenceAnnotation: name}
	out.addJSON("index.json",
		v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{entry}})
	out.addJSON("manifest.json", tarball.Manifest{saved})
	written := map[v1.Hash]bool{}
	for i, layer := range layers {
		if blob := manifest.Layers[i]; !written[blob.Digest] {
			written[blob.Digest] = true
			out.add(blobPath(blob.Digest), blob.Size, func(w io.Writer) error { return layer.pack(ctx, w) })
		}
	}
	if out.err != nil {
		return out.err
	}
	return errors.Join(out.Close(), buffered.Flush())
}

func describe(kind types.MediaType, write func(io.Writer) error) (v1.Descriptor, error) {
	sum, size := sha256.New(), new(counter)
	err := write(io.MultiWriter(sum, size))
	digest := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
	return v1.Descriptor{MediaType: kind, Size: int64(*size), Digest: digest}, err
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// An archiveWriter does nothing after its first error.
type archiveWriter struct {
	*tar.Writer
	err error
}

func (a *archiveWriter) add(name string, size int64, write func(io.Writer) error) {
	if a.err == nil {
		a.err = a.WriteHeader(&tar.Header{Name: path.Clean(name), Size: size, Mode: 0o644})
	}
	if a.err == nil {
		a.err = write(a.Writer)
	}
}

func (a *archiveWriter) addJSON(name string, document any) {
	write := func(w io.Writer) error { return json.NewEncoder(w).Encode(document) }
	described, _ := describe("", write) // add meets the same error
	a.add(name, described.Size, write)
}

func (a *archiveWriter) addBlob(kind types.MediaType, document any) v1.Descriptor {
	described, _ := describe(kind, func(w io.Writer) error { return json.NewEncoder(w).Encode(document) })
	a.addJSON(blobPath(described.Digest), document)
	return described
}
