package catalog

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/draft"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// usualDepth bounds the layers of a snapshot, each of which slows a start and the first look at a file a little.
	usualDepth = 16
	// maxDepth does so where the project has no room for a merge.
	maxDepth = 100
)

// layersToMerge returns how many layers a new snapshot is to make one of, from their sizes, with its own first.
//
// Past the usual depth, it leaves each layer larger than all above it together. So a byte is copied again only when as
// many new ones have come. Before that, it takes in only layers so small that they would later cause its own copy.
func layersToMerge(sizes []int64) int {
	count, above := 1, sizes[0]
	isTooDeep := len(sizes) > usualDepth
	for i, size := range sizes[1:] {
		if isTooDeep && (i == 0 || size <= above) || above+size-sizes[0] <= sizes[0]/8 {
			count = i + 2
		}
		above += size
	}
	return count
}

// A stacker finds the trees of a snapshot in its layers.
type stacker struct {
	*Catalog
	owner ids.Range
	// layers are folders, topmost first. Each has the owner's files.
	layers []string
	// image has the layers of the image beneath, by the name of their tree.
	image map[string][]string
}

// stackerOf takes an origin that is pinned, and the folders of any layers that are to lie on top of it.
func (c *Catalog) stackerOf(ctx context.Context, origin store.Origin, owner ids.Range, top ...string) (stacker, error) {
	s := stacker{Catalog: c, owner: owner, layers: top, image: map[string][]string{}}
	chain, err := c.Chain(ctx, origin.Snapshot)
	if err != nil {
		return s, err
	}
	for _, record := range chain {
		if _, err := c.Trees.View(trees.Layer(record.ID), owner, c.Monitor.AdmitBytes); err != nil {
			return s, err
		}
		s.layers = append(s.layers, c.path(record.ID))
	}
	origin.Snapshot = ""
	beneath, release, err := c.Open(ctx, origin, owner)
	if err != nil {
		return s, err
	}
	defer release()
	for _, tree := range beneath.Trees {
		for _, layer := range tree.Layers {
			s.image[tree.Scratch] = append(s.image[tree.Scratch], layer.Path)
		}
	}
	return s, nil
}

// tree returns the stack of one mount.
func (s stacker) tree(name string) trees.Stack {
	stack := trees.Stack{Shape: trees.Shape{Overlay: s.overlay(), Owner: s.owner}}
	for _, layer := range s.layers {
		stack.Layers = append(stack.Layers, filepath.Join(trees.CopyIn(layer, s.owner), name))
	}
	stack.Layers = append(stack.Layers, s.image[name]...)
	return stack
}

// home returns the stack of a draft's home.
func (s stacker) home() trees.Stack {
	stack := trees.Stack{Shape: draft.HomeShape(s.overlay())}
	for _, layer := range s.layers {
		stack.Layers = append(stack.Layers, filepath.Join(layer, DraftTree))
	}
	return stack
}

// work returns the stack of what a snapshot has of a workspace, or else of a /work that was scratch.
func (s stacker) work(saved store.SavedWork) trees.Stack {
	if saved.Draft {
		return s.home()
	}
	if s.hasWorkTree() {
		return s.tree(workTree)
	}
	stack := s.tree(image.RootTree)
	stack.Folder = guestapi.WorkDir
	return stack
}

// hasWorkTree reports whether sandboxes on these layers have /work as a mount of its own.
func (s stacker) hasWorkTree() bool {
	return slices.ContainsFunc(s.layers, func(layer string) bool {
		info, err := os.Lstat(filepath.Join(trees.CopyIn(layer, s.owner), workTree))
		return err == nil && info.IsDir()
	})
}

// merge fills a folder with one layer that stands for the top so many, and returns the disk that it takes.
func (s stacker) merge(ctx context.Context, count int, saved store.SavedWork, layer string) (int64, error) {
	names := map[string]bool{}
	for _, merged := range s.layers[:count] {
		entries, err := os.ReadDir(trees.CopyIn(merged, s.owner))
		if err != nil {
			return 0, err
		}
		for _, entry := range entries {
			names[entry.Name()] = true
		}
	}
	files := trees.CopyIn(layer, s.owner)
	if err := os.Mkdir(files, 0o700); err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if err := s.tree(name).Merge(ctx, count, filepath.Join(files, name)); err != nil {
			return 0, err
		}
	}
	bytes, err := disk.Measure(files)
	if err != nil || !saved.Draft {
		return bytes, err
	}
	if err := os.Link(filepath.Join(s.layers[0], DraftNotes), filepath.Join(layer, DraftNotes)); err != nil {
		return 0, err
	}
	home := filepath.Join(layer, DraftTree)
	if err := s.home().Merge(ctx, count, home); err != nil {
		return 0, err
	}
	index, err := scanFolder(ctx, s.home().Shape, home)
	if err != nil {
		return 0, err
	}
	return bytes + index.TotalBytes(), nil
}

func scanFolder(ctx context.Context, shape trees.Shape, path string) (*trees.Index, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return shape.Scan(ctx, folder)
}
