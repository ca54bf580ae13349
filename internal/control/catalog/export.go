package catalog

import (
	"context"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// Export writes one of the machine's images as an OCI archive.
func (c *Catalog) Export(ctx context.Context, text string, w io.Writer) error {
	name, err := c.ownName(text)
	if err != nil {
		return err
	}
	record, err := c.findImage(ctx, name)
	if err != nil {
		return err
	}
	defer c.Keep(record.Layer)()
	return c.export(ctx, name, record.Layer, w)
}

// ExportBuilt does so for one of a project's.
func (c *Catalog) ExportBuilt(ctx context.Context, r api.InProjectImage, w io.Writer) error {
	record, release, err := c.holdBuilt(ctx, r)
	if err != nil {
		return err
	}
	defer release()
	return c.export(ctx, record.Name, record.Layer, w)
}

func (c *Catalog) export(ctx context.Context, name, top string, w io.Writer) error {
	contents, config, err := c.contentsOf(top)
	if err != nil {
		return err
	} else if contents.OnHost {
		return api.Errorf(api.Unsupported, "the image is built FROM host, and so needs this machine's own programs; "+
			"to export one, build it from a container image")
	}
	chain, err := c.chainOf(contents.Top)
	if err != nil {
		return err
	}
	var layers []oci.StoredLayer
	for _, l := range slices.Backward(chain) {
		files, owner, err := c.Trees.AnyCopy(trees.Layer(l.name))
		if err != nil {
			return err
		} else if !disk.Empty(files) {
			layers = append(layers, oci.StoredLayer{Path: files, Owner: owner})
		}
	}
	return explain(oci.WriteArchive(ctx, w, name, *config, layers))
}

// contentsOf returns an image's own layers, without what Sublet adds, and a copy of its configuration.
func (c *Catalog) contentsOf(top string) (System, *v1.ConfigFile, error) {
	notes, err := c.notesOf(top)
	if err != nil {
		return System{}, nil, errSwept
	} else if notes.Config == nil {
		return System{Top: top}, &v1.ConfigFile{Config: v1.Config{Env: slices.Clone(notes.Env)}}, nil
	}
	return System{Top: notes.Parent, OnHost: notes.OnHost}, notes.Config.DeepCopy(), nil
}
