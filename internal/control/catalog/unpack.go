package catalog

import (
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// The names of a container image's layers. The top one's ends in the image's id, and each other's in its chain id.
// An image that the first release has stored whole has another prefix, so that a new pull takes its place.
const imagePrefix, chainPrefix = "image_", "chain_"

// unpack stores those of an image's layers that the machine lacks, and names the top one. Call release afterwards.
func (c *Catalog) unpack(source *oci.Source, access oci.Access, received func(int)) (string, func(), error) {
	top := imagePrefix + source.ID.Hex
	var names []string
	for _, id := range source.ChainIDs() {
		names = append(names, chainPrefix+id)
	}
	release := c.Keep(append(names, top)...)
	m, err := c.newMeter(received)
	if err != nil {
		return "", release, err
	}
	defer m.release()
	var beneath System
	for i, name := range names {
		if err := c.unpackLayer(source, i, name, beneath, access, m); err != nil {
			return "", release, err
		}
		beneath.Top = name
	}
	return top, release, c.ensureLayer(top, func(folder string) error {
		return c.furnish(beneath, oci.Notes{Config: source.Config()}, c.Space.Range(0), folder)
	})
}

func (c *Catalog) unpackLayer(
	source *oci.Source, i int, name string, beneath System, access oci.Access, m *meter,
) error {
	owner, fetched := c.Space.Range(0), false
	err := c.ensureLayer(name, func(folder string) (err error) {
		fetched = true
		notes := oci.Notes{Parent: beneath.Top, Public: access == oci.Anonymous}
		err = c.edit(beneath, owner, folder, func(files *rootfs.Files) error {
			return source.Apply(i, files.Path(), owner, m)
		})
		if err == nil {
			notes.Bytes, err = measure(folder, owner)
		}
		if err != nil {
			return err
		}
		return notes.Write(folder)
	})
	if err != nil || fetched || access != oci.Anonymous {
		return err
	}
	// Anyone can publish an image that names a private layer by its digest.
	if notes, err := c.notesOf(name); err != nil || notes.Public {
		return err
	}
	return source.Verify(i, m)
}

// ensureLayer is [Catalog.makeLayer] for one that may exist, or that another caller may be making. It must be pinned.
func (c *Catalog) ensureLayer(name string, fill func(folder string) error) error {
	for {
		isOwn := false
		_, err, _ := c.unpacking.Do(name, func() (any, error) {
			isOwn = true
			if exists, err := c.Trees.Has(trees.Layer(name)); exists || err != nil {
				return nil, err
			}
			return nil, c.makeLayer(name, fill)
		})
		if err == nil || isOwn { // another caller's failure may be one of its registry
			return err
		}
	}
}
