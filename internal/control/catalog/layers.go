package catalog

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// A System is a chain of an image's layers. The zero System is empty.
type System struct {
	// Top names the topmost layer, if there is one.
	Top string
	// OnHost says that the chain lies on the host image.
	OnHost bool
}

// A layer is one of an image's.
type layer struct {
	name string
	oci.Notes
}

// notesOf returns those of an image's layer, which never change. A snapshot has none.
func (c *Catalog) notesOf(name string) (oci.Notes, error) {
	if known, ok := c.notes.Load(name); ok {
		notes, _ := known.(oci.Notes)
		return notes, nil
	}
	notes, err := oci.ReadNotes(c.path(name))
	if err == nil {
		c.notes.Store(name, notes)
	}
	return notes, err
}

// chainOf returns a layer and all beneath it, topmost first.
func (c *Catalog) chainOf(top string) (chain []layer, err error) {
	for name := top; name != ""; name = chain[len(chain)-1].Parent {
		notes, err := c.notesOf(name)
		if err != nil {
			return chain, err
		}
		chain = append(chain, layer{name, notes})
	}
	return chain, nil
}

// LayersOf names an image's top layer and those beneath it. A layer whose files are gone is the last.
func (c *Catalog) LayersOf(top string) (names []string) {
	for name := top; name != "" && len(names) <= oci.MaxLayers; {
		names = append(names, name)
		notes, _ := c.notesOf(name)
		name = notes.Parent
	}
	return names
}

func (c *Catalog) bytesOf(top string) (bytes int64, err error) {
	chain, err := c.chainOf(top)
	for _, l := range chain {
		bytes += l.Bytes
	}
	return bytes, err
}

// lowers returns the layers of a container image as a sandbox with the given ids mounts them.
func (c *Catalog) lowers(chain []layer, inside ids.Range) (lowers []image.Layer, err error) {
	for _, l := range chain {
		files, owner, err := c.Trees.AnyCopy(trees.Layer(l.name))
		switch {
		case err != nil:
			return nil, err
		case disk.Empty(files):
		case owner == inside:
			lowers = append(lowers, image.Layer{Path: files, Owned: true})
		case c.Host.WritableSystem && owner.IsWhole(): // mounts can map ids, so one copy serves all
			lowers = append(lowers, image.Layer{Path: files, RootID: owner.Host(0)})
		default:
			if files, err = c.Trees.View(trees.Layer(l.name), inside, c.Monitor.AdmitBytes); err != nil {
				return nil, err
			}
			lowers = append(lowers, image.Layer{Path: files, Owned: true})
		}
	}
	return lowers, nil
}

// onHost returns the host image with layers on top. Their files are shown with the ids inside.
func (c *Catalog) onHost(chain []layer, owner, inside ids.Range) (*image.Image, error) {
	areas, top := make([]string, len(chain)), ""
	for i, l := range chain {
		area, err := c.Trees.View(trees.Layer(l.name), inside, c.Monitor.AdmitBytes)
		if err != nil {
			return nil, err
		}
		areas[i], top = area, chain[0].name
	}
	return c.Host.WithSnapshots(top, areas, owner), nil
}

// furnished returns the image whose top layer is given, for sandboxes with the given ids.
func (c *Catalog) furnished(name, top string, owner ids.Range) (*image.Image, error) {
	chain, err := c.chainOf(top)
	if err != nil {
		return nil, err
	}
	defaults := chain[0].Defaults
	if chain[0].OnHost {
		built, err := c.onHost(chain, owner, defaults.Inside(owner))
		if err != nil {
			return nil, err
		}
		return built.WithDefaults(name, defaults), nil
	}
	lowers, err := c.lowers(chain, defaults.Inside(owner))
	return c.Host.WithRoot(top, lowers).WithDefaults(name, defaults), err
}

// bare returns a system with nothing added, for making a layer on top of it.
func (c *Catalog) bare(s System, owner ids.Range) (*image.Image, error) {
	chain, err := c.chainOf(s.Top)
	if err != nil {
		return nil, err
	}
	if !s.OnHost {
		lowers, err := c.lowers(chain, owner)
		return c.Host.Bare(lowers), err
	}
	built, err := c.onHost(chain, owner, owner)
	if err == nil {
		built.Building = true
	}
	return built, err
}

// mount mounts a system for the server to work on. Its changes go to the scratch space in a folder.
func (c *Catalog) mount(s System, owner ids.Range, folder string) (*rootfs.Files, error) {
	built, err := c.bare(s, owner)
	if err != nil {
		return nil, err
	}
	return c.Mounter.Mount(folder, runtime.Spec{Image: built.FilesOnly(), IDs: owner, Rootless: c.Space.Rootless()})
}

// edit gives the folder of a new layer, as its files, what change does to a system.
func (c *Catalog) edit(s System, owner ids.Range, folder string, change func(*rootfs.Files) error) error {
	files, err := c.mount(s, owner, folder)
	if err != nil {
		return err
	}
	if err := errors.Join(change(files), files.Close()); err != nil {
		return err
	}
	return takeScratch(filepath.Join(folder, rootfs.Scratch), s, trees.CopyIn(folder, owner))
}

// takeScratch moves what was written to a system from its scratch space to where a layer has its files.
func takeScratch(scratch string, s System, files string) error {
	if err := dropTemporaryTrees(scratch); err != nil {
		return err
	} else if s.OnHost {
		return os.Rename(scratch, files)
	}
	return errors.Join(os.Rename(filepath.Join(scratch, image.RootTree), files), os.RemoveAll(scratch))
}

func dropTemporaryTrees(scratch string) error {
	entries, err := os.ReadDir(scratch)
	for _, entry := range entries {
		if name := entry.Name(); !rootfs.IsTree(name) || image.IsBindTree(name) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(scratch, name)))
		}
	}
	return err
}

// measure returns the disk that the files in a new layer's folder take.
func measure(folder string, owner ids.Range) (int64, error) {
	bytes, err := disk.Measure(trees.CopyIn(folder, owner))
	if errors.Is(err, disk.ErrTooDeep) {
		err = oci.InvalidError("its " + err.Error())
	}
	return bytes, err
}
